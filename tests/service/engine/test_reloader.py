import hashlib
import json
import os
import shutil
import signal
import threading

import psutil
import pytest

from tests.server import serve, until
from tests.service.api.wire import PLAIN, Wire, ask, call, get, post, predictor, stream, tuned
from tilehalo.store.bundle import SHIPPED
from tilehalo.store.models import ModelStore


@pytest.fixture
def store(tmp_path):
    return ModelStore(tmp_path / "models")


def publish(store, bundle=SHIPPED):
    return store.publish(bundle, lambda current: None)


def point_at(store, version):
    """As a careless copy of a store would, with no check."""
    (store.directory / "next").write_text(store.pointer().model_copy(update={"version": version}).model_dump_json())
    (store.directory / "next").replace(store.directory / "current.json")


def test_every_worker_follows_the_store_and_no_request_fails(store):
    statuses, versions, done = set(), set(), threading.Event()

    def keep_asking():
        with Wire(server) as wire:
            while not done.wait(0.005):
                status, reply = wire.send(post(PLAIN)).reply()
                statuses.add(status)
                versions.add(reply.get("model"))

    with serve("--models", store.directory, "--workers", 2) as server, stream(server) as websocket:
        assert ask(websocket, PLAIN)["model"] == predictor().version
        asking = threading.Thread(target=keep_asking)
        asking.start()
        try:
            for change in [lambda: publish(store), lambda: publish(store), store.rollback, store.unpin]:
                version = change()
                until(lambda version=version: server.metric("model_info", version=version) == 2)
                assert ask(websocket, PLAIN)["model"] == get(server, "/model")[1]["version"] == version
        finally:
            done.set()
            asking.join()
        assert statuses == {200}
        assert {"1", "2"} <= versions
        assert server.metric("model_reloads_total", outcome="ok") == 8
        assert server.metric("model_info") == 2


def test_a_bad_version_is_never_served_and_a_slow_copy_is_once_whole(store):
    publish(store)
    with serve("--models", store.directory, "--workers", 2) as server:

        def refuses(cause):
            until(lambda: sum(cause in event["cause"] for event in server.events("kept the old model")) >= 2)
            assert (call(server, PLAIN)[1]["model"], server.metric("model_stale")) == ("1", 1)

        half = shutil.copytree(SHIPPED, store.directory / "2")
        (half / "decoder.onnx").write_bytes((SHIPPED / "decoder.onnx").read_bytes()[:1000])
        point_at(store, "2")
        refuses("decoder.onnx does not match")
        assert server.metric("model_reloads_total", outcome="failed") == 2

        os.kill(psutil.Process(server.process.pid).children()[0].pid, signal.SIGKILL)
        until(lambda: server.metric("worker_restarts_total") == 1 and server.metric("model_info", version="1") == 2)

        misshapen = shutil.copytree(SHIPPED, store.directory / "3")
        manifest = json.loads((misshapen / "manifest.json").read_text())
        graph = shutil.copyfile(SHIPPED / "marginal.onnx", misshapen / "encoder.onnx")
        manifest["checksums"]["encoder.onnx"] = hashlib.sha256(graph.read_bytes()).hexdigest()
        (misshapen / "manifest.json").write_text(json.dumps(manifest))
        point_at(store, "3")
        refuses("history_deg")

        point_at(store, "2")
        shutil.copyfile(SHIPPED / "decoder.onnx", half / "decoder.onnx")
        until(lambda: server.metric("model_info", version="2") == 2 and not server.metric("model_stale"))

        (store.directory / "current.json").write_text("{")
        until(lambda: server.metric("model_stale"))
        assert call(server, PLAIN)[1]["model"] == "2"


def test_memory_does_not_grow_with_reloads(store):
    publish(store)
    publish(store)
    with serve("--models", store.directory, command=tuned("worker", "POLL_S", 0.02)) as server:
        memory = []
        for version in "12" * 15:
            store.activate(version)
            until(lambda version=version: call(server, PLAIN)[1]["model"] == version)
            memory.append(server.metric("memory_bytes"))
        assert max(memory[-2:]) < 1.05 * max(memory[4:6])
