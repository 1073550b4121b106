from dataclasses import replace

import pytest

from tilehalo.errors import BundleError, TraceError
from tilehalo.store.bundle import SHIPPED
from tilehalo.store.models import ModelStore
from tilehalo_training.data.corpus import choose
from tilehalo_training.provenance import was_seen
from tilehalo_training.publish import GateRefusal, judge, publish

CURRENT = {"error_deg": 30.0, "halo_coverage": 0.92}


@pytest.mark.parametrize(("error", "coverage"), [(30.29, 0.92), (20, 0.929), (30, 0.871)])
def test_the_gate_passes(error, coverage):
    assert f"{error:.3f}" in judge({"error_deg": error, "halo_coverage": coverage}, CURRENT)


@pytest.mark.parametrize(
    ("error", "coverage", "cause"),
    [(30.31, 0.9, "1% higher"), (20, 0.931, "coverage is over"), (20, 0.869, "coverage"), (float("nan"), 0.9, "error")],
)
def test_the_gate_refuses(error, coverage, cause):
    with pytest.raises(GateRefusal, match=cause):
        judge({"error_deg": error, "halo_coverage": coverage}, CURRENT)


def test_an_equal_bundle_passes_against_the_shipped_one(viewers, tmp_path):
    version, comparison = publish(SHIPPED, ModelStore(tmp_path), choose(viewers, "test"))
    assert version == "1"
    assert "against the current" in comparison


@pytest.mark.parametrize(
    "disguise",
    [
        lambda trace: trace,
        lambda trace: replace(trace, video="renamed", viewer="renamed"),
        lambda trace: replace(trace, start=10, angles_deg=trace.angles_deg[10:].round(1)),
    ],
)
def test_one_seen_trace_spoils_the_gate(smoke_bundle, viewers, tmp_path, disguise):
    gate = [*choose(viewers, "test"), disguise(choose(viewers, "train")[0])]
    with pytest.raises(TraceError, match="on 1 of the"):
        publish(smoke_bundle.path, store := ModelStore(tmp_path), gate)
    assert store.versions() == []


def test_a_second_viewing_under_the_same_names_is_new(smoke_bundle, viewers):
    again = [replace(trace, angles_deg=trace.angles_deg[::-1]) for trace in choose(viewers, "train")]
    assert not was_seen(smoke_bundle, again).any()


def test_a_folder_that_is_no_bundle_is_not_published(tmp_path):
    with pytest.raises(BundleError):
        publish(tmp_path, store := ModelStore(tmp_path / "store"))
    assert store.versions() == []
