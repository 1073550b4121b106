import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from tests.server import PATIENCE_S, until
from tests.service.api.wire import (
    HEAVY,
    PLAIN,
    Wire,
    ask,
    assert_same,
    call,
    encode,
    looking,
    predictor,
    stream,
    yaw_of,
)

TURNING = [[170.0 + 4 * i, 20 * math.sin(i / 5)] for i in range(40)]
UPGRADE = (
    b"GET /stream HTTP/1.1\r\nHost: x\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def close_code(websocket):
    with pytest.raises(ConnectionClosed) as closed:
        websocket.recv(PATIENCE_S)
    return closed.value.rcvd.code


def test_a_stream_answers_as_if_it_had_been_sent_the_whole_history(server):
    with stream(server) as websocket:
        for i, pose in enumerate(TURNING):
            assert_same(ask(websocket, {"history": [pose]}), predictor().predict(TURNING[: i + 1]))


def test_poses_are_kept_in_the_pictures_frame_and_options_are_not_kept(server):
    with stream(server) as websocket:
        mirrored = [[30 - yaw, pitch] for yaw, pitch in TURNING[:20]]
        ask(websocket, {"history": mirrored, "format": "omaf", "yaw_offset_deg": 30, "coverage": 0.5, "samples": 1})
        assert_same(ask(websocket, {"history": TURNING[20:22]}), predictor().predict(TURNING[:22]))


def test_reset_drops_the_poses_and_a_bad_message_changes_nothing(server):
    with stream(server) as websocket:
        ask(websocket, {"history": TURNING[:10]})
        for bad in ["{", "", {"history": [[0, 0], [0, 91]], "reset": True}, {"history": [[0, 0]], "times_s": [-5]}]:
            assert ask(websocket, bad).keys() == {"detail"}
        assert_same(ask(websocket, {"history": TURNING[10:11]}), predictor().predict(TURNING[:11]))
        assert_same(ask(websocket, PLAIN | {"reset": True}), predictor().predict(**PLAIN))


def test_messages_sent_ahead_are_answered_in_order_and_streams_stay_apart(server):
    with stream(server, max_queue=None) as one, stream(server, max_queue=None) as other:
        for yaw in range(100):
            one.send(json.dumps(looking(yaw, reset=True) if yaw % 10 else {}))
            other.send(json.dumps(looking(-90)))
        for yaw in range(100):
            reply = json.loads(one.recv(PATIENCE_S))
            assert yaw_of(reply) == pytest.approx(yaw, abs=3) if yaw % 10 else "detail" in reply
            assert yaw_of(json.loads(other.recv(PATIENCE_S))) == pytest.approx(-90, abs=3)


def test_fragments_binary_frames_pings_and_a_clean_close(server):
    text = json.dumps(PLAIN | {"reset": True})
    with stream(server, subprotocols=["other", "tilehalo"]) as websocket:
        assert websocket.subprotocol == "tilehalo"
        assert "sec-websocket-extensions" not in websocket.response.headers
        for message in ([text[:5], "", text[5:]], ["", text], text.encode(), text.ljust(1 << 20)):
            websocket.send(message)
            assert_same(json.loads(websocket.recv(PATIENCE_S)), predictor().predict(**PLAIN))
        assert websocket.ping().wait(PATIENCE_S)
    assert websocket.close_code == 1000


def test_a_message_past_the_limit_closes_the_stream(server):
    with stream(server) as websocket:
        websocket.send([" " * (1 << 20), " "])
        assert close_code(websocket) == 1009
    with Wire(server) as wire:
        assert wire.send(UPGRADE).reply()[0] == 101
        wire.send(b"\x81\xff" + ((1 << 20) + 1).to_bytes(8))
        assert wire.file.read(4)[2:] == (1009).to_bytes(2)


def test_a_handshake_that_also_asks_to_keep_alive_is_taken_and_a_broken_one_is_not(server):
    with Wire(server) as wire:
        assert wire.send(UPGRADE).reply()[0] == 101
        wire.send(b"\x81\x82\0\0\0\0{}")
        assert b"history" in wire.file.read(wire.file.read(2)[1])
    with Wire(server) as wire:
        assert wire.send(UPGRADE.replace(b"AAAA", b"")).file.readline().split()[1] == b"400"
    until(lambda: server.metric("streams") == 0)


def test_a_stream_that_is_not_read_is_not_answered(server):
    def answered():
        return server.metric("requests_total", route="/stream") - before

    def has_stopped():
        earlier = answered()
        for _ in range(20):  # each gives the stream a turn of the server's loop
            call(server, PLAIN)
        return answered() == earlier > 0

    before = server.metric("requests_total", route="/stream")
    with Wire(server, buffer_bytes=4096) as wire:
        assert wire.send(UPGRADE).reply()[0] == 101
        wire.send(Frame(Opcode.TEXT, encode(HEAVY | {"samples": 0})).serialize(mask=True) * 1000)
        until(has_stopped)
        assert answered() < 200  # what fits in the kernel's buffers
    until(lambda: server.metric("streams") == 0)


NUMBERS = st.floats() | st.floats(-90, 90) | st.integers()
MESSAGES = st.fixed_dictionaries(
    {"history": st.lists(st.lists(NUMBERS, min_size=1, max_size=5), max_size=3) | st.just([[1, 2]])},
    optional={
        "times_s": st.lists(NUMBERS, min_size=1, max_size=2),
        "format": st.sampled_from(["yaw_pitch", "omaf", "equirect", "webxr", "unity"]),
        "yaw_offset_deg": NUMBERS,
        "reset": st.booleans(),
    },
)


@settings(max_examples=30)
@given(st.lists(MESSAGES, max_size=5))
def test_any_message_gets_finite_numbers_or_a_cause(server, messages):
    with stream(server) as websocket:
        for message in messages:
            reply = ask(websocket, message)
            assert isinstance(reply.get("detail"), list) or "null" not in json.dumps(reply)


def test_a_stream_that_always_has_messages_waiting_still_ages(strict):
    def keep_ahead():
        while True:
            ask(websocket, {})

    with stream(strict) as websocket:
        for _ in range(8):
            websocket.send("{}")
        with pytest.raises(ConnectionClosed) as closed:
            keep_ahead()
    assert closed.value.rcvd.code == 1012
    until(lambda: strict.metric("streams") == 0)


def test_streams_are_bounded_in_number_idleness_and_age(strict):
    with stream(strict) as idle, stream(strict) as busy:
        with stream(strict) as extra:
            assert close_code(extra) == 1013
        assert strict.metric("shed_total", reason="streams") == 1
        with pytest.raises(ConnectionClosed) as closed:
            until(lambda: not ask(busy, PLAIN))
        assert (closed.value.rcvd.code, close_code(idle)) == (1012, 1001)
    until(lambda: strict.metric("streams") == 0)
