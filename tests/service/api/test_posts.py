import json
import socket
import struct
import sys

import psutil
import pytest

from tests.server import until
from tests.service.api.wire import (
    HEAVY,
    PLAIN,
    Wire,
    assert_same,
    call,
    encode,
    get,
    looking,
    post,
    predictor,
    wires,
    yaw_of,
)

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
CHUNKED = b"POST /predict HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("path", ["/predict", "/predict?v=1", "/%70redict"])
def test_the_reply_is_the_predictors(server, path):
    status, reply = call(server, PLAIN, path)
    assert status == 200
    assert_same(reply, predictor().predict(**PLAIN))


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b'{"history": [[NaN, 0]]}', "history"),
        (b'{"history": [[0, -Infinity]]}', "history"),
        (b'{"history": [[1e999, 0]]}', "history"),
        ({"history": [[0, 1e308]]}, "history"),
        ({"history": []}, "history"),
        ({"history": [[0, 0], [1]]}, "history"),
        ({"history": [[0, 0, 0, 0]], "format": "webxr"}, "history"),
        ({"history": [[0, 0]] * 4097}, "history"),
        (PLAIN | {"times_s": [0, 200, 400]}, "times_s"),
        (PLAIN | {"coverge": 0.8}, "coverge"),
        (PLAIN | {"reset": True}, "reset"),
        (b'{"history": [[0, 0]', "body"),
        (b"\xff\xfe", "body"),
        (b"", "body"),
        (b"[" * 500_000, "body"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_field_and_leaves_the_connection_usable(server, body, field):
    with Wire(server) as wire:
        status, reply = wire.send(post(body)).reply()
        assert status == 422
        assert field in reply["detail"][0]["loc"]
        assert reply["detail"][0].keys() == {"type", "loc", "msg"}
        assert wire.send(post(PLAIN)).reply()[0] == 200


@pytest.mark.parametrize(("path", "limit"), [("/predict", 1 << 20), ("/predict/batch", 16 << 20)])
def test_a_body_is_refused_by_its_declared_length_and_accepted_at_the_limit(server, path, limit):
    with Wire(server) as wire:
        wire.send(f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {limit + 1}\r\n\r\n".encode())
        assert wire.reply()[0] == 413
    body = encode(PLAIN if path == "/predict" else {"requests": [PLAIN]})
    assert call(server, body.ljust(limit), path)[0] == 200


def test_a_client_that_sends_all_of_a_huge_body_still_reads_its_413(server):
    assert call(server, b" " * (20 << 20))[0] == 413


def test_chunked_bodies_are_joined_and_limited(server):
    body = encode(PLAIN)
    with Wire(server) as wire:
        wire.send(CHUNKED + b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")
        assert wire.reply()[0] == 200
        assert wire.send(CHUNKED + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 17).reply()[0] == 413


def test_pipelined_replies_keep_their_order_across_kinds_of_route(server):
    yaws = range(-150, 150, 10)
    with Wire(server) as wire:
        wire.send(
            b"".join(post(looking(yaw)) + HEALTH + post({}) + post({"requests": []}, "/predict/batch") for yaw in yaws)
        )
        for yaw in yaws:
            assert yaw_of(wire.reply()[1]) == pytest.approx(yaw, abs=3)
            assert wire.reply() == (200, {"status": "ok"})
            assert wire.reply()[0] == 422
            assert wire.reply() == (200, {"results": []})


def test_expect_continue_is_answered_before_the_body(server):
    head, _, body = post(PLAIN, headers="Expect: 100-continue\r\n").partition(b"\r\n\r\n")
    with Wire(server) as wire:
        assert wire.send(head + b"\r\n\r\n").reply()[0] == 100
        assert wire.send(body).reply()[0] == 200


def test_an_offer_of_http2_is_ignored_and_its_body_kept(server):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with Wire(server) as wire:
        assert [wire.send(post(PLAIN, headers=offer)).reply()[0] for _ in range(2)] == [200, 200]


def test_wrong_methods_and_paths(server):
    with Wire(server) as wire:
        assert wire.send(b"GET /predict HTTP/1.1\r\nHost: x\r\n\r\n").reply()[0] == 405
        assert wire.headers["allow"] == "POST"
        wire.send(b"HEAD /predict HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        assert wire.file.read().endswith(b"\r\n\r\n")
    assert get(server, "/stream")[0] == 426
    assert call(server, PLAIN, "/model")[0] == 405
    for path in ["/nowhere", "/%ff", "/playground/%00", "/playground/../cli.py", "/playground/" + "x" * 5000, "*"]:
        assert get(server, path)[0] in (400, 404)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"hello\r\n\r\n", 400),
        (post(PLAIN, headers="Content-Length: 1\r\n"), 400),
        (post(PLAIN, headers="Transfer-Encoding: chunked\r\n"), 400),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000, 400),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_not_http_is_refused_after_the_replies_before_it(server, data, status):
    with Wire(server) as wire:
        wire.send(post(PLAIN) + data)
        assert [wire.reply()[0], wire.reply()[0]] == [200, status]
        assert wire.is_closed()


def test_clients_that_hang_up_take_nothing_with_them(server):
    with wires(server, 60) as opened:
        for i, wire in enumerate(opened):
            wire.send(post(looking(i)))
            if i % 2:
                wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                wire.close()
        for i, wire in list(enumerate(opened))[::2]:
            assert_same(wire.reply()[1], predictor().predict(**looking(i)))


def test_unfinished_uploads_are_bounded_together(server):
    start = post(b" " * (16 << 20), "/predict/batch")[: 15 << 20]
    with wires(server, 12) as opened:
        for wire in opened:
            wire.send(start)
        until(lambda: server.metric("shed_total", reason="memory") >= 4)
        assert call(server, PLAIN)[0] == 200
    until(lambda: call(server, json.dumps({"requests": []}).ljust(15 << 20).encode(), "/predict/batch")[0] == 200)
    assert server.metric("requests_total", route="/predict/batch", status="499") > 0


@pytest.mark.parametrize("missing", [5, len(encode(PLAIN))])
def test_a_body_that_stalls_times_out(strict, missing):
    with Wire(strict) as wire:
        assert wire.send(post(PLAIN)[:-missing]).reply()[0] == 408
        assert wire.is_closed()


def test_idle_connections_close(strict):
    with Wire(strict) as wire:
        assert wire.send(post(PLAIN)).reply()[0] == 200
        assert wire.is_closed()


@pytest.mark.skipif(sys.platform != "linux", reason="it is Linux that drops them")
def test_a_client_that_never_reads_is_dropped(strict):
    def is_connected():
        return any(c.raddr == address for c in psutil.Process(strict.process.pid).net_connections())

    with Wire(strict, buffer_bytes=4096) as wire:
        address = wire.socket.getsockname()
        until(is_connected)
        wire.send(post({"requests": [HEAVY] * 5}, "/predict/batch") * 40)
        until(lambda: not is_connected())
    assert strict.metric("requests_total", route="/predict/batch") < 40
