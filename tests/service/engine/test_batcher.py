import signal
import socket
import time

import pytest
from websockets.exceptions import ConnectionClosed

from tests.server import until
from tests.service.api.wire import (
    PLAIN,
    POISON,
    SLOW,
    Wire,
    ask,
    assert_same,
    call,
    get,
    looking,
    post,
    predictor,
    serve_misbehaving,
    stream,
    wires,
)


@pytest.fixture(scope="module")
def server():
    with serve_misbehaving() as server:
        yield server


def together(server, requests):
    """Send while the server is busy, so that the requests arrive in one turn."""
    with wires(server, len(requests) + 1) as (blocker, *opened):
        for wire in opened:  # all accepted
            wire.send(post({})).reply()
        blocker.send(post({"requests": [SLOW] * 10}, "/predict/batch"))
        time.sleep(0.02)
        for wire, request in zip(opened, requests, strict=True):
            wire.send(post(request))
        return [wire.reply() for wire in opened]


def test_requests_share_batches_and_each_gets_its_own_row(server):
    requests = [looking(yaw, format=["yaw_pitch", "omaf"][yaw % 2], samples=yaw % 3) for yaw in range(-15, 15)]
    batches = server.metric("batch_size_count")
    for (_, reply), request in zip(together(server, requests), requests, strict=True):
        assert_same(reply, predictor().predict(**request))
    assert server.metric("batch_size_count") - batches < len(requests) / 2


def test_one_request_never_fails_another_and_its_poses_stay_out_of_the_log(server):
    poison = POISON | {"history": [[123.456, 0.0]]}
    requests = [looking(1), poison, looking(2), {"history": [[0, 91]]}, b"{", looking(3)]
    replies = together(server, requests)
    assert [status for status, _ in replies] == [200, 500, 200, 422, 422, 200]
    assert_same(replies[5][1], predictor().predict(**looking(3)))
    assert server.events("a request failed")[-1]["exception"] == "ValueError"
    assert "123.456" not in server.log()


def test_a_failure_is_one_result_of_a_batch_and_one_message_of_a_stream(server):
    status, reply = call(server, {"requests": [PLAIN, POISON, PLAIN]}, "/predict/batch")
    assert (status, ["detail" in result for result in reply["results"]]) == (200, [False, True, False])
    with stream(server) as websocket:
        assert "detail" in ask(websocket, POISON)
        assert "positions" in ask(websocket, PLAIN)


def test_a_long_batch_call_takes_turns_with_viewers_and_probes(server):
    heavy = SLOW | {"samples": 50, "fields": ["confidence"]}
    finished = server.metric("requests_total", route="/predict/batch")
    with Wire(server) as wire:
        wire.send(post({"requests": [heavy] * 150}, "/predict/batch"))
        time.sleep(0.1)
        assert call(server, PLAIN)[0] == get(server, "/healthz")[0] == 200
        assert server.metric("requests_total", route="/predict/batch") == finished
        assert len(wire.reply()[1]["results"]) == 150


def test_overload_is_shed_while_probes_answer_and_then_passes(server):
    heavy = SLOW | {"samples": 50}
    with stream(server) as websocket, wires(server, 300) as opened:
        for wire in opened[:200]:
            wire.send(post(heavy))
        opened[20].socket.recv(1, socket.MSG_PEEK)  # by now the pace is known
        for wire in opened[200:]:
            wire.send(post(heavy))
        with pytest.raises(ConnectionClosed) as closed:
            ask(websocket, PLAIN)
        assert closed.value.rcvd.code == 1013
        assert get(server, "/healthz")[0] == get(server, "/readyz")[0] == 200
        statuses = [wire.reply()[0] for wire in opened]
        assert set(statuses[:200]) == {200, 503}
        assert statuses[200:].count(503) > 60
        assert {wire.headers["retry-after"] for wire, s in zip(opened, statuses, strict=True) if s == 503} == {"1"}
    assert server.metric("shed_total", reason="queue") == statuses.count(503) + 1
    until(lambda: {status for status, _ in together(server, [PLAIN] * 100)} == {200}, seconds=10)


def test_one_slow_batch_is_not_overload(server):
    shed = server.metric("shed_total")
    with wires(server, 400) as opened:
        for wire in opened:
            wire.send(post({})).reply()
        server.process.send_signal(signal.SIGSTOP)
        for i, wire in enumerate(opened):
            wire.send(post(SLOW if i < 15 else PLAIN) + post(PLAIN))
        server.process.send_signal(signal.SIGCONT)
        assert {wire.reply()[0] for wire in opened for _ in range(2)} == {200}
    assert server.metric("shed_total") == shed


def test_new_grids_are_prepared_and_answered(server):
    requests = [PLAIN | {"tiles": {"columns": columns, "rows": 3}} for columns in (5, 5, 7, 9)]
    sizes = [len(reply["tiles"][0]["probability"]) for _, reply in together(server, requests)]
    assert sizes == [15, 15, 21, 27]
