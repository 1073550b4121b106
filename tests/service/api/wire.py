"""What the server's tests share: requests, clients, and a server whose predictor can be made to misbehave."""

import http.client
import json
import socket
import sys
from contextlib import contextmanager
from functools import cache

import numpy as np
from websockets.sync.client import connect

from tests.server import PATIENCE_S, serve
from tilehalo import Predictor

PLAIN = {"history": [[10.0, 0.0], [12.5, 0.4], [15.1, 0.9]]}
HEAVY = PLAIN | {"samples": 50, "tiles": {"columns": 32, "rows": 16, "segment_s": 0.2}}
POISON, SLOW = PLAIN | {"coverage": 0.666}, PLAIN | {"coverage": 0.777}
SLOW_S = 0.02

_MISBEHAVING = f"""
import time
from tilehalo import Predictor, cli

answer = Predictor.answer

def misbehave(self, requests, kept=None):
    for request in requests:
        if request.coverage == {POISON["coverage"]}:
            raise ValueError(request.history)
        if request.coverage == {SLOW["coverage"]}:
            time.sleep({SLOW_S})
    return answer(self, requests, kept)

Predictor.answer = misbehave
cli.main()
"""


def serve_misbehaving(*arguments):
    """The real server, but a POISON request makes its whole batch raise and each SLOW one takes SLOW_S."""
    return serve(*arguments, command=(sys.executable, "-c", _MISBEHAVING))


def tuned(module, name, value):
    """The server's command, with one of its waits made short."""
    script = f"import tilehalo.cli, tilehalo.{module}; tilehalo.{module}.{name} = {value}; tilehalo.cli.main()"
    return sys.executable, "-c", script


@cache
def predictor():
    return Predictor()


def looking(yaw_deg, **options):
    """A still viewer, whose first predicted yaw tells whose reply it is."""
    return {"history": [[yaw_deg, 0.0]] * 10, **options}


def yaw_of(reply):
    return reply["positions"][0][0]


def assert_same(reply, expected):
    assert reply.keys() == expected.keys()
    for field in {"positions", "halo_deg", "confidence"} & reply.keys():
        np.testing.assert_allclose(reply[field], expected[field], atol=0.02)


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def post(body, path="/predict", headers="", version="1.1"):
    """A request's bytes."""
    body = encode(body)
    return f"POST {path} HTTP/{version}\r\nHost: x\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Wire:
    """A bare connection, for what HTTP libraries will not send."""

    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE_S)
        self.file = self.socket.makefile("rb")
        self.headers = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def reply(self):
        """The next status and JSON body."""
        status = int(self.file.readline().split()[1])
        self.headers = http.client.parse_headers(self.file)
        body = self.file.read(int(self.headers.get("content-length", 0)))
        return status, json.loads(body) if body and "json" in self.headers["content-type"] else body

    def is_closed(self):
        return self.file.read(1) == b""


def call(server, body, path="/predict", headers=""):
    with Wire(server) as wire:
        return wire.send(post(body, path, headers)).reply()


def get(server, path, headers=""):
    with Wire(server) as wire:
        return wire.send(f"GET {path} HTTP/1.1\r\nHost: x\r\n{headers}\r\n".encode()).reply()


@contextmanager
def wires(server, count):
    opened = [Wire(server) for _ in range(count)]
    try:
        yield opened
    finally:
        for wire in opened:
            wire.close()


def stream(server, **options):
    return connect(f"ws://127.0.0.1:{server.port}/stream", proxy=None, open_timeout=PATIENCE_S, **options)


def ask(websocket, message):
    websocket.send(message if isinstance(message, str) else json.dumps(message))
    return json.loads(websocket.recv(PATIENCE_S))
