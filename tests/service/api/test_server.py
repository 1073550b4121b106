import shutil
import subprocess
import sys
import time

import pytest
from websockets.exceptions import ConnectionClosed

from tests.server import COMMAND, PATIENCE_S, environment, serve, until
from tests.service.api.wire import PLAIN, SLOW, Wire, ask, call, get, post, serve_misbehaving, stream, wires
from tilehalo.store.bundle import SHIPPED


def failure(*arguments):
    arguments = [*COMMAND, "serve", "--port", "0", *map(str, arguments)]
    done = subprocess.run(arguments, env=environment(), capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_fails_readiness_finishes_what_is_in_flight_and_closes_streams(workers):
    with (
        serve_misbehaving("--workers", workers, "--drain-s", 2) as server,
        stream(server) as websocket,
        wires(server, 3) as (idle, uploading, working),
    ):
        ask(websocket, PLAIN)
        uploading.send(post(PLAIN)[:-5])
        working.send(post({"requests": [SLOW | {"samples": 50, "fields": ["rate"]}] * 130}, "/predict/batch"))
        server.process.terminate()
        until(lambda: len(server.events("draining")) == workers)
        with wires(server, 3) as late:
            late[0].send(b"GET /readyz HTTP/1.1\r\n\r\n")
            late[1].send(b"GET /healthz HTTP/1.1\r\n\r\n")
            late[2].send(post(PLAIN))
            assert [wire.reply()[0] for wire in late] == [503, 200, 200]
            assert {wire.headers["connection"] for wire in late} == {"close"}
        with pytest.raises(ConnectionClosed) as closed:
            websocket.recv(PATIENCE_S)
        assert closed.value.rcvd.code == 1012
        assert len(working.reply()[1]["results"]) == 130
        assert idle.is_closed()
        assert uploading.send(post(PLAIN)[-5:]).reply()[0] == 200
        assert server.process.wait(PATIENCE_S) == 0
        assert '"error"' not in server.log()


@pytest.mark.parametrize("workers", [1, 2])
def test_connections_that_were_not_yet_accepted_are_answered(workers):
    with serve_misbehaving("--workers", workers) as server, wires(server, workers) as blockers:
        for blocker in blockers:
            blocker.send(post({"requests": [SLOW] * 20}, "/predict/batch"))
        time.sleep(0.05)
        with wires(server, 20) as opened:
            for wire in opened:
                wire.send(post(PLAIN))
            server.process.terminate()
            assert {wire.reply()[0] for wire in opened} == {200}


def test_a_second_server_on_the_port_fails_plainly():
    with serve() as server:
        for workers in (1, 2):
            line = failure("--port", server.port, "--workers", workers)
            assert line == f"error: cannot listen on 127.0.0.1:{server.port}: Address already in use"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_damaged_bundle_stops_start_up_with_one_line(tmp_path, workers):
    bundle = shutil.copytree(SHIPPED, tmp_path / "bundle")
    (bundle / "encoder.onnx").write_bytes(b"")
    assert "encoder.onnx does not match" in failure("--bundle", bundle, "--workers", workers)


def test_probes_still_answer_when_connections_run_out():
    limited = "import resource as r; from tilehalo import cli; r.setrlimit(r.RLIMIT_NOFILE, (400, 400)); cli.main()"
    with serve(command=(sys.executable, "-c", limited)) as server, wires(server, 365) as opened:
        for wire in opened:
            wire.send(b"POST /")
        with Wire(server) as wire:
            assert wire.send(post(PLAIN)).reply()[0] == 503
            assert wire.is_closed()
        assert get(server, "/healthz")[0] == 200
        assert server.metric("shed_total", reason="connections") == 1
        for wire in opened:
            wire.close()
        until(lambda: call(server, PLAIN)[0] == 200)
