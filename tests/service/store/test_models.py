import errno
import itertools
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilehalo.errors import BundleError
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo.store.models import ModelStore, StoreError

KILLED_AT_A_SYNC = """
import itertools, os, pathlib, sys
from tilehalo.store.bundle import SHIPPED
from tilehalo.store.models import ModelStore

for fatal in itertools.count():
    if os.fork() == 0:
        calls = itertools.count()
        os.fsync = lambda _: next(calls) == fatal and os._exit(9)
        ModelStore(pathlib.Path(sys.argv[1], str(fatal))).publish(SHIPPED, lambda _: None)
        os._exit(0)
    if os.wait()[1] == 0:
        break
"""


@pytest.fixture
def store(tmp_path):
    return ModelStore(tmp_path / "models")


def publish(store):
    return store.publish(SHIPPED, lambda current: None)


def assert_whole(store):
    for version in store.versions():
        Bundle.read(store.directory / version)
    assert store.current() is None or store.current()[0] in store.versions()


def test_versions_are_numbered_and_the_check_sees_the_current_one(store):
    assert (store.current(), store.versions()) == (None, [])
    seen = []
    versions = [store.publish(SHIPPED, seen.append) for _ in range(10)]
    assert versions == store.versions() == [str(number) for number in range(1, 11)]
    assert seen[:2] == [None, store.directory / "1"]
    assert store.current() == ("10", store.directory / "10")


def test_a_pin_outlasts_a_publish_until_unpin(store):
    publish(store)
    publish(store)
    assert store.rollback() == "1"
    assert (publish(store), store.current()[0]) == ("3", "1")
    assert (store.rollback(), store.current()) == ("shipped", None)
    with pytest.raises(StoreError, match="no earlier version"):
        store.rollback()
    assert (store.activate("2"), store.unpin(), publish(store), store.current()[0]) == ("2", "3", "4", "4")


def test_a_deleted_versions_number_is_not_used_again(store):
    publish(store)
    publish(store)
    store.rollback()
    shutil.rmtree(store.directory / "2")
    assert publish(store) == "3"


def test_a_refusal_or_a_damaged_bundle_changes_nothing(store, tmp_path):
    publish(store)
    with pytest.raises(ZeroDivisionError):
        store.publish(SHIPPED, lambda current: 1 / 0)
    damaged = shutil.copytree(SHIPPED, tmp_path / "damaged")
    (damaged / "decoder.onnx").write_bytes(b"")
    with pytest.raises(BundleError):
        store.publish(damaged, lambda current: None)
    damaged.rename(store.directory / "7")
    with pytest.raises(BundleError):
        store.activate("7")
    for version in ["2", "../models/1", "", "01"]:
        with pytest.raises(StoreError, match="no version"):
            store.activate(version)
    assert (store.current()[0], store.versions()) == ("1", ["1", "7"])
    assert not (store.directory / ".draft").exists()


def test_a_publisher_killed_at_any_point_leaves_the_store_whole(tmp_path):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", KILLED_AT_A_SYNC, tmp_path], env=environment, check=True)
    stores = [ModelStore(directory) for directory in tmp_path.iterdir()]
    assert {store.current() is None for store in stores} == {True, False}
    for store in stores:
        assert_whole(store)
        assert publish(store) == store.current()[0]
        assert not (store.directory / ".draft").exists()


def test_a_disk_that_fills_at_any_point_leaves_the_store_whole(store, monkeypatch):
    publish(store)
    for failing in itertools.count():
        calls = itertools.count()

        def fsync(descriptor, calls=calls, failing=failing):
            if next(calls) >= failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        try:
            publish(store)
            break
        except OSError:
            assert_whole(store)
            assert store.versions()[-1] == store.current()[0]
    assert failing > 5


def test_publishers_take_turns_and_each_is_checked_against_the_one_before(store):
    seen = []
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda _: ModelStore(store.directory).publish(SHIPPED, seen.append), range(4)))
    assert sorted(versions) == ["1", "2", "3", "4"]
    assert [path and path.name for path in seen] == [None, "1", "2", "3"]
    assert_whole(store)


def test_a_rollback_neither_waits_for_a_slow_check_nor_is_undone_by_it(store):
    publish(store)
    publish(store)

    def check(current):
        rollback = threading.Thread(target=store.rollback)
        rollback.start()
        rollback.join(30)

    assert (store.publish(SHIPPED, check), store.current()[0]) == ("3", "1")


def test_a_damaged_pointer_is_mended_by_activate_and_a_newer_one_is_left_alone(store):
    publish(store)
    pointer = store.directory / "current.json"
    for text in ["", "[]", '{"format": 1, "version": "../x", "pinned": false, "issued": 1}']:
        pointer.write_text(text)
        with pytest.raises(StoreError, match="damaged"):
            store.current()
    assert store.activate("1") == store.current()[0]
    pointer.write_text('{"format": 2}')
    for action in [store.current, store.unpin, lambda: store.activate("1"), lambda: publish(store)]:
        with pytest.raises(StoreError, match="upgrade"):
            action()


def test_a_bundle_is_not_mistaken_for_an_empty_store():
    with pytest.raises(StoreError, match="is a bundle"):
        ModelStore(SHIPPED)
