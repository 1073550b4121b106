import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from fastapi import FastAPI
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.server import COMMAND, PATIENCE_S, environment, serve, until
from tests.service.api.wire import PLAIN, Wire, ask, call, get, post, stream, wires
from tilehalo.api import create_app
from tilehalo.store.audience_files import block_path
from tilehalo.store.bundle import SHIPPED
from tilehalo.store.models import ModelStore
from tilehalo.traces import read_traces

ROOT = Path(__file__).parents[3]
MODULE = "tests.service.api.test_server"
KEY = "s3cret"
BEARER = f"Authorization: Bearer {KEY}\r\n"


def failure(*arguments, env=None):
    arguments = [*COMMAND, "serve", "--port", "0", *map(str, arguments)]
    done = subprocess.run(arguments, env=environment(env), capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()


def assert_drains(server):
    with stream(server) as websocket, wires(server, 2) as (idle, uploading):
        ask(websocket, PLAIN)
        idle.send(post(PLAIN)).reply()
        uploading.send(post(PLAIN)[:-5])
        server.process.terminate()
        with pytest.raises(ConnectionClosed) as closed:
            websocket.recv(PATIENCE_S)
        assert closed.value.rcvd.code == 1012
        until(lambda: get(server, "/readyz")[0] == 503)
        assert get(server, "/healthz")[0] == call(server, PLAIN)[0] == 200
        assert idle.is_closed()
        assert uploading.send(post(PLAIN)[-5:]).reply()[0] == 200
        assert uploading.headers["connection"] == "close"
    assert server.process.wait(PATIENCE_S) == 0


def test_sigterm_drains_and_exits_though_an_audiences_read_is_stuck(tmp_path):
    stuck = block_path(tmp_path, ("stuck", 0))
    stuck.parent.mkdir()
    os.mkfifo(stuck)
    with serve("--audience", tmp_path, "--drain-s", 2) as server:
        assert call(server, PLAIN | {"video": {"id": "stuck", "time_s": 0}})[1]["audience"] == 0
        assert server.metric("audience_lookups_total", outcome="late") == 1
        assert_drains(server)
        assert '"error"' not in server.log()


def test_workers_share_their_metrics_follow_the_store_are_replaced_and_drain(tmp_path):
    store, audience = ModelStore(tmp_path / "models"), tmp_path / "audience"
    audience.mkdir()
    with serve("--workers", 2, "--models", store.directory, "--audience", audience, "--drain-s", 2) as server:
        assert {call(server, PLAIN)[0] for _ in range(10)} == {200}
        assert {server.metric("requests_total", route="/predict") for _ in range(4)} == {10}
        version = store.publish(SHIPPED, lambda current: None)
        until(lambda: server.metric("model_info", version=version) == 2)

        audience.rmdir()
        until(lambda: server.metric("audience_stale"))
        os.kill(server.events("a worker is ready")[0]["pid"], signal.SIGKILL)
        until(lambda: server.metric("worker_restarts_total") == 1 and server.metric("model_info", version=version) == 2)
        assert server.metric("requests_total", route="/predict") == 10

        assert not server.metric("model_stale")
        shutil.rmtree(store.directory)
        until(lambda: server.metric("model_stale"))
        assert call(server, PLAIN)[1]["model"] == version
        family = psutil.Process(server.process.pid).children()
        assert_drains(server)
        until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in family))


def test_a_fault_at_start_up_is_one_plain_line(server, tmp_path):
    busy = f"error: cannot listen on 127.0.0.1:{server.port}: Address already in use"
    assert failure("--port", server.port) == [busy]
    (line,) = failure(env={"TILEHALO_API_KEY": ""})
    assert "set but empty" in line
    bundle = shutil.copytree(SHIPPED, tmp_path / "bundle")
    (bundle / "encoder.onnx").write_bytes(b"")
    (line,) = failure("--bundle", bundle, "--workers", 1)
    assert "encoder.onnx does not match" in line
    assert failure("--bundle", bundle, "--workers", 2)[-1] == line


@contextmanager
def under_uvicorn(app, **variables):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "--factory", app, "--fd", str(listener.fileno())]
        with subprocess.Popen(command, env=environment(variables), pass_fds=[listener.fileno()], cwd=ROOT) as process:
            process.port = listener.getsockname()[1]
            try:
                yield process
            finally:
                process.terminate()


def mounted():
    outer = FastAPI()
    outer.mount("/halo", create_app())
    return outer


def test_a_mounted_app_records_to_the_end_though_it_is_not_told_of_it(tmp_path):
    with (
        under_uvicorn(f"{MODULE}:mounted", TILEHALO_RECORD=str(tmp_path)) as process,
        stream(process, "/halo") as viewer,
    ):
        for step in range(20):
            ask(viewer, {"history": [[step, 0]], "video": {"id": "reef", "time_s": step / 5}})
        process.terminate()
        process.wait(PATIENCE_S)
    assert [len(trace.angles_deg) for trace in read_traces([tmp_path])] == [20]


@pytest.fixture(scope="module")
def plain_uvicorn():
    with under_uvicorn("tilehalo.api:create_app", TILEHALO_API_KEY=KEY) as process:
        yield process


def test_plain_uvicorn_serves_the_app_guarded(plain_uvicorn):
    assert call(plain_uvicorn, PLAIN)[0] == 401
    assert call(plain_uvicorn, PLAIN, headers=BEARER)[0] == 200
    assert call(plain_uvicorn, PLAIN, headers=BEARER + "Origin: http://x\r\n")[0] == 403
    with stream(plain_uvicorn, additional_headers={"Authorization": f"Bearer {KEY}"}) as websocket:
        assert "positions" in ask(websocket, PLAIN)
    with pytest.raises(InvalidStatus, match="401"):
        stream(plain_uvicorn)
    with Wire(plain_uvicorn) as wire:  # refused before it sends its body
        assert wire.send(post(PLAIN, headers="Expect: 100-continue\r\n").partition(b"{")[0]).reply()[0] == 401


@pytest.mark.parametrize("method", ["GET", "OPTIONS", "HEAD", "POST", "PUT"])
@pytest.mark.parametrize("preflight", ["", "Origin: http://localhost\r\nAccess-Control-Request-Method: GET\r\n"])
def test_no_method_opens_a_stream_without_the_key(plain_uvicorn, method, preflight):
    upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    nonce = f"Sec-WebSocket-Key: {base64.b64encode(bytes(16)).decode()}\r\n"
    with Wire(plain_uvicorn) as wire:
        wire.send(f"{method} /stream HTTP/1.1\r\nHost: localhost\r\n{upgrade}{nonce}{preflight}\r\n".encode())
        assert wire.reply()[0] in ((401,) if method == "GET" else (400, 405))
