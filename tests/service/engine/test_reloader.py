import hashlib
import json
import shutil

import psutil
import pytest

from tests.service.engine.rig import CLOCK, Rig
from tilehalo.engine.board import Board
from tilehalo.errors import TilehaloError
from tilehalo.store.bundle import SHIPPED
from tilehalo.store.models import ModelStore


@pytest.fixture
def store(tmp_path):
    store = ModelStore(tmp_path / "models")
    publish(store)
    return store


def publish(store):
    return store.publish(SHIPPED, lambda current: None)


def point_at(store, version):
    """As a careless copy of a store would, with no check."""
    pointer = store.pointer().model_copy(update={"version": version})
    (store.directory / "current.json").write_text(pointer.model_dump_json())


def polled(rig):
    """Whether the store's version is served, and the version that is."""
    return rig.engine.model.poll(), rig.engine.model.predictor.version


def test_the_store_is_followed_and_memory_does_not_grow(store):
    rig, memory = Rig(models=store.directory), []
    for change in [lambda: publish(store), *[store.rollback, store.unpin] * 3]:
        version = change()
        assert polled(rig) == (True, version)
        assert rig.total("model_info") == rig.total("model_info", version=version) == 1
        memory.append(psutil.Process().memory_info().rss)
    assert rig.total("model_reloads_total", outcome="ok") == 7
    assert memory[-1] - memory[2] < sum(file.stat().st_size for file in SHIPPED.glob("*.onnx")) * 4


def test_a_bad_version_is_never_served_and_a_slow_copy_is_once_whole(store, caplog):
    rig = Rig(models=store.directory)
    half = shutil.copytree(SHIPPED, store.directory / "2")
    (half / "decoder.onnx").write_bytes((SHIPPED / "decoder.onnx").read_bytes()[:1000])
    point_at(store, "2")
    assert polled(rig) == polled(rig) == (False, "1")
    assert caplog.text.count("decoder.onnx does not match") == rig.total("model_reloads_total", outcome="failed") == 1

    misshapen = shutil.copytree(SHIPPED, store.directory / "3")
    manifest = json.loads((misshapen / "manifest.json").read_text())
    graph = shutil.copyfile(SHIPPED / "decoder.onnx", misshapen / "encoder.onnx")
    manifest["checksums"]["encoder.onnx"] = hashlib.sha256(graph.read_bytes()).hexdigest()
    (misshapen / "manifest.json").write_text(json.dumps(manifest))
    point_at(store, "3")
    assert polled(rig) == (False, "1")

    point_at(store, "2")
    assert polled(rig) == (False, "1")
    shutil.copyfile(SHIPPED / "decoder.onnx", half / "decoder.onnx")
    assert polled(rig) == (True, "2")
    (store.directory / "current.json").write_text("{")
    assert polled(rig) == (False, "2")


def test_a_version_that_failed_for_the_disks_fault_is_tried_again_later(store, monkeypatch):
    rig = Rig(models=store.directory)
    publish(store)
    with monkeypatch.context() as patch:
        patch.setattr("tilehalo.engine.reloader.Predictor", lambda *_, **__: (store.directory / "missing").read_bytes())
        assert polled(rig) == (False, "1")
    assert polled(rig) == (False, "1")
    CLOCK.now += 31
    assert polled(rig) == (True, "2")


@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_a_store_that_vanishes_leaves_its_version_served_and_stale(store, leaves_a_mount_point, caplog):
    rig = Rig(models=store.directory)
    away = store.directory.rename(store.directory.with_name("away"))
    if leaves_a_mount_point:
        store.directory.mkdir()
    assert polled(rig) == polled(rig) == (False, "1")
    assert "has vanished" in caplog.text
    assert rig.total("model_reloads_total", outcome="ok") == 0
    away.replace(store.directory)
    assert polled(rig) == (True, "1")


def test_a_store_that_is_not_there_yet_is_logged_and_then_followed(tmp_path, caplog):
    rig = Rig(models=tmp_path / "later")
    assert f"{tmp_path / 'later'} does not exist" in caplog.text
    assert polled(rig)[0]
    version = publish(ModelStore(tmp_path / "later"))
    assert polled(rig) == (True, version)


def test_only_a_replacement_worker_starts_while_the_store_is_bad(store):
    point_at(store, "7")
    with pytest.raises(TilehaloError):
        Rig(models=store.directory)
    board = Board()
    board.inherited = "1"
    assert polled(Rig(board, models=store.directory)) == (False, "1")
    shutil.rmtree(store.directory)
    assert not polled(Rig(board, models=store.directory))[0]


def test_an_unfinished_retraining_shows(store):
    rig = Rig(models=store.directory)
    for change, shown in [("touch", 1), ("unlink", 0)]:
        getattr(store.directory / "retraining", change)()
        polled(rig)
        assert rig.total("retraining_unfinished") == shown
