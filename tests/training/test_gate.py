from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.training import altered as alterations
from tests.training.altered import altered
from tilehalo.errors import TraceError
from tilehalo.store.audiences import add_traces
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo.store.models import ModelStore, StoreError
from tilehalo_training import gate
from tilehalo_training.data.corpus import choose
from tilehalo_training.evaluation.changes import ALLOWANCES
from tilehalo_training.evaluation.scores import LEAST_VIEWINGS, Exam, Scores, TooLittle
from tilehalo_training.gate import RECORDS, Gate, Rejected
from tilehalo_training.provenance import was_seen
from tilehalo_training.publish import publish


@pytest.fixture(scope="module")
def shipped():
    return Bundle.read(SHIPPED)


@pytest.fixture(scope="module")
def few(viewers):
    return [replace(trace, angles_deg=trace.angles_deg[:50]) for trace in viewers[:30]]


@pytest.fixture(scope="module")
def watched_gate(few, tmp_path_factory):
    """Against the shipped bundle, with an audience that holds the gate's own viewers."""
    folder = tmp_path_factory.mktemp("gate")
    add_traces(folder / "audience", few)
    return Gate(ModelStore(folder / "store"), few, folder / "audience")


def test_an_equal_bundle_passes_with_no_change(watched_gate, shipped):
    verdict = watched_gate.judge(shipped)
    assert verdict.faults == []
    assert [change.interval for change in verdict.changes.values()] == [(0, 0)] * 2 * len(ALLOWANCES)
    assert "on 30 viewings, of which 30 have an audience" in str(verdict)


@pytest.mark.parametrize(
    ("change", "measures"),
    [
        (alterations.no_tiles, {"tiles", "tiles with the audience"}),
        (alterations.blurred_shares, {"shares", "shares with the audience"}),
        (alterations.small_halos_with_an_audience, {"coverage with the audience", "halo with the audience"}),
    ],
)
def test_a_fault_in_anything_that_is_served_is_named(watched_gate, shipped, tmp_path, change, measures):
    verdict = watched_gate.judge(altered(shipped, tmp_path / "bundle", change))
    assert {fault.partition(" is worse")[0] for fault in verdict.faults} == measures


def test_a_viewers_own_recording_in_the_audience_does_not_flatter(few, shipped, tmp_path):
    alone = [replace(trace, video=str(i)) for i, trace in enumerate(few)]
    add_traces(tmp_path, [replace(trace, viewer="another name") for trace in alone])
    verdict = Gate(ModelStore(tmp_path / "store"), alone, tmp_path).judge(shipped)
    assert verdict.changes["error with the audience"].new == pytest.approx(verdict.changes["error"].new)
    assert "of which 0 have an audience" in str(verdict)


@pytest.mark.parametrize(
    "little",
    [
        lambda few: few[: LEAST_VIEWINGS - 1],
        lambda few: [replace(trace, angles_deg=trace.angles_deg[:49]) for trace in few],
        lambda few: [replace(few[0], start=100 * i) for i in range(50)],
        lambda few: [replace(few[0], viewer=str(i)) for i in range(50)],
        lambda few: [replace(trace, angles_deg=0 * trace.angles_deg) for trace in few],
    ],
    ids=["few", "short", "one viewing in slices", "copies", "idle"],
)
def test_nothing_is_decided_on_too_little(few, tmp_path, little):
    with pytest.raises(TooLittle, match="needs 20 viewings"):
        Gate(ModelStore(tmp_path), little(few))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda trace: trace,
        lambda trace: replace(trace, video="renamed", viewer="renamed"),
        lambda trace: replace(trace, start=10, angles_deg=trace.angles_deg[10:].round(1)),
    ],
)
def test_one_seen_trace_spoils_the_gate(smoke_bundle, viewers, tmp_path, disguise):
    traces = [*choose(viewers, "new_viewer"), disguise(choose(viewers, "train")[0])]
    with pytest.raises(TraceError, match="on 1 of the"):
        Gate(ModelStore(tmp_path), traces).judge(smoke_bundle)


def test_a_second_viewing_under_the_same_names_is_new(smoke_bundle, viewers):
    again = [replace(trace, angles_deg=trace.angles_deg[::-1]) for trace in choose(viewers, "train")]
    assert not was_seen(smoke_bundle, again).any()


@pytest.fixture
def offer(few, shipped, tmp_path, monkeypatch):
    """Publishes a bundle whose losses are the given multiples of the shipped one's, by measure or by viewing too."""
    store, losses = ModelStore(tmp_path / "store"), {}

    def scores(exam, bundle):
        ones, own = np.ones(exam.viewings), losses.get(bundle.manifest.name, {})
        return {False: Scores(ones, {measure: ones * own.get(measure, 1) for measure in ALLOWANCES}, 0)}

    monkeypatch.setattr(gate, "Model", SimpleNamespace(load=lambda bundle: bundle))
    monkeypatch.setattr(Exam, "scores", scores)

    def offer(gated=True, **multiples):
        losses[name := f"bundle-{len(losses)}"] = multiples
        return publish(altered(shipped, tmp_path / name), store, Gate(store, few) if gated else None, False, print)

    return offer


@pytest.mark.parametrize(
    ("error", "cause"),
    [(1.011, r"is worse by up to \+1.10%"), (np.tile([0.9, 1.1], 15), "may be worse"), (np.nan, "may be worse")],
)
def test_a_bundle_must_be_shown_to_be_within_the_allowance(offer, error, cause):
    with pytest.raises(Rejected, match=f"error {cause}"):
        offer(error=error)


def test_the_allowance_counts_from_each_measures_best_version(offer):
    assert offer(error=0.9) == "1"
    assert offer(error=0.904, tiles=0.9) == "2"
    assert offer(error=0.908, tiles=0.8) == "3"
    with pytest.raises(Rejected, match=r"error has slipped by \+1.33% since version 1"):
        offer(error=0.912, tiles=0.7)
    assert offer(error=0.908, tiles=0.7) == "4"


def test_an_operators_own_choice_starts_the_records_anew(offer):
    offer(error=0.9)
    offer(gated=False, error=1.1)
    assert offer(error=1.105) == "3"


def test_a_deleted_versions_records_pass_on(offer, tmp_path):
    offer(error=0.9)
    offer(error=0.908)
    (tmp_path / "store/1").rename(tmp_path / "gone")
    assert offer(error=0.912) == "3"


@pytest.mark.parametrize(("content", "cause"), [("{", "is damaged; delete it"), ('{"format": 2}', "upgrade tilehalo")])
def test_records_that_cannot_be_read_are_named(offer, tmp_path, content, cause):
    offer()
    (tmp_path / "store/1" / RECORDS).write_text(content)
    with pytest.raises(StoreError, match=cause):
        offer()
