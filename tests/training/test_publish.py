from dataclasses import replace

import pytest

from tests.training.altered import altered, no_tiles
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo.store.models import ModelStore
from tilehalo_training.gate import RECORDS, Gate, Rejected
from tilehalo_training.publish import publish


@pytest.fixture
def store(tmp_path):
    return ModelStore(tmp_path / "store")


@pytest.fixture
def gate(store, viewers):
    return Gate(store, [replace(trace, angles_deg=trace.angles_deg[:50]) for trace in viewers[:25]])


def test_a_dry_run_gives_the_verdict_and_makes_no_store(store, gate, tmp_path):
    said = []
    assert publish(Bundle.read(SHIPPED), store, gate, True, said.append) is None
    assert "95% interval" in said[0]
    with pytest.raises(Rejected):
        publish(altered(Bundle.read(SHIPPED), tmp_path / "bad", no_tiles), store, gate, True, said.append)
    assert not store.directory.exists()


def test_a_pinned_shipped_bundle_is_said_to_stay(store):
    store.directory.mkdir()
    store.activate("shipped")
    said = []
    assert publish(Bundle.read(SHIPPED), store, None, False, said.append) == "1"
    assert said[-1].startswith("Version shipped is pinned, and stays current")


def test_a_bundle_is_judged_again_if_another_is_published_meanwhile(store, gate, tmp_path):
    bad = altered(Bundle.read(SHIPPED), tmp_path / "bad", no_tiles)
    publish(bad, store, None, False, print)

    def overtake(line):
        if store.versions() == ["1"]:
            publish(Bundle.read(SHIPPED), store, None, False, print)

    with pytest.raises(Rejected):
        publish(bad, store, gate, False, overtake)
    assert store.versions() == ["1", "2"]


def test_a_version_that_is_published_again_leaves_its_records_behind(store, gate):
    publish(Bundle.read(SHIPPED), store, gate, False, print)
    publish(Bundle.read(store.directory / "1"), store, None, False, print)
    assert [(store.directory / version / RECORDS).exists() for version in "12"] == [True, False]
    assert not any(path.is_symlink() for path in store.directory.rglob("*"))
