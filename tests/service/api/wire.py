"""What the server's tests share: requests, and clients."""

import http.client
import json
import socket
from contextlib import contextmanager
from functools import cache

import numpy as np
from websockets.sync.client import connect

from tests.server import PATIENCE_S
from tilehalo import Predictor

PLAIN = {"history": [[10.0, 0.0], [12.5, 0.4], [15.1, 0.9]]}
HEAVY = PLAIN | {"samples": 50, "tiles": {"columns": 32, "rows": 16, "segment_s": 0.2}}
POISON = PLAIN | {"coverage": 0.666}
"""Tests make the predictor raise on it."""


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

    def __init__(self, server, buffer_bytes=None):
        self.socket = socket.socket()
        self.socket.settimeout(PATIENCE_S)
        if buffer_bytes:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)
        self.socket.connect(("127.0.0.1", server.port))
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


def stream(server, prefix="", **options):
    return connect(f"ws://127.0.0.1:{server.port}{prefix}/stream", proxy=None, open_timeout=PATIENCE_S, **options)


def ask(websocket, message):
    websocket.send(message if isinstance(message, str) else json.dumps(message))
    return json.loads(websocket.recv(PATIENCE_S))
