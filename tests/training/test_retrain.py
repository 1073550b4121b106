from dataclasses import replace

import numpy as np
import pytest

from tests.recordings import write_rows
from tests.training.altered import altered, no_tiles, small_halos
from tilehalo.errors import TraceError
from tilehalo.store.bundle import Bundle
from tilehalo.store.models import ModelStore
from tilehalo.traces import read_traces
from tilehalo_training import retrain as job
from tilehalo_training.data.synthetic import synthesise
from tilehalo_training.evaluation.changes import Change
from tilehalo_training.gate import Records, Verdict
from tilehalo_training.provenance import was_seen
from tilehalo_training.publish import publish
from tilehalo_training.retrain import is_held_out, retrain


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """New viewers, in files of 10 s as a server writes them."""
    folder = tmp_path_factory.mktemp("recordings")
    traces = synthesise("viewers", videos=4, viewers=30, seconds=20, seed=1)
    for first in (0, 50):
        videos, viewers = np.repeat([(trace.video, trace.viewer) for trace in traces], 50, axis=0).T.tolist()
        angles_deg = np.concatenate([trace.angles_deg[first : first + 50] for trace in traces])
        times_s = np.tile(np.arange(first, first + 50) / 5, len(traces))
        write_rows(folder / f"{first:02}.parquet", videos, viewers, times_s, *angles_deg.T)
    return read_traces([folder])


@pytest.fixture
def store(smoke_bundle, tmp_path):
    """Its version has been put out of calibration."""
    spoilt = altered(smoke_bundle, tmp_path / "spoilt", lambda c: (no_tiles(c), small_halos(c)))
    publish(spoilt, store := ModelStore(tmp_path / "store"), None, False, print)
    return store


def test_a_better_model_is_published_and_never_learns_from_the_gates_viewers(recorded, store):
    idle = [replace(t, viewer=f"idle {t.viewer}", angles_deg=0 * t.angles_deg) for t in recorded]
    said = []
    assert retrain([*recorded, *idle], store, None, False, said.append) == "2"
    assert "Of 240 traces, 0 are too short, 0 are over the limit of 200 hours and 120 are junk" in said[0]
    assert sum("against the current version, 1," in line for line in said) == 2
    published = Bundle.read(store.directory / "2")
    assert was_seen(published, recorded).tolist() == [not is_held_out(trace.viewer) for trace in recorded]
    assert not was_seen(published, idle).any()


def test_a_dry_run_and_a_night_with_nothing_new_publish_nothing(recorded, store, smoke_bundle, monkeypatch):
    def too_few(*_):
        raise TraceError("too few new traces")

    monkeypatch.setattr(job, "calibrate", lambda *_: smoke_bundle)
    monkeypatch.setattr(job, "_fit", too_few)
    said = []
    assert retrain(recorded, store, None, True, said.append) is None
    assert "Fitting was left out: too few new traces." in said
    assert "would be published" in said[-1]
    assert retrain(recorded, store, None, False, said.append) == "2"
    assert retrain(recorded, store, None, False, said.append) is None
    assert "no candidate is better" in said[-1]
    assert store.versions() == ["1", "2"]


def test_viewers_that_the_current_version_has_seen_cannot_be_the_gate(viewers, store):
    said = []
    assert retrain([trace for trace in viewers if trace.split == "train"], store, None, False, said.append) is None
    assert "have already shaped a model" in said[-2]
    assert "too little" in said[-1]


def test_a_full_folder_is_sampled_by_whole_viewings(recorded, monkeypatch):
    monkeypatch.setattr(job, "MOST_HOURS", 410 / 3600)
    drawn = job._sample([*recorded, *(replace(trace, start=500) for trace in recorded)])
    assert len(drawn) == 20
    assert len({(trace.video, trace.viewer) for trace in drawn}) == 10


@pytest.mark.parametrize(
    ("candidates", "chosen"),
    [
        ([(-0.01, 0, 0), (-0.02, 0, 0)], 1),
        ([(0, -0.01, 0), (0.001, -0.2, 0)], 0),  # a higher error is never traded for something else
        ([(-0.0001, 0, 0)], None),
        ([(-0.005, 0, 0.01)], None),
    ],
)
def test_the_choice_among_candidates_that_pass(smoke_bundle, candidates, chosen):
    def verdict(error, tiles, doubt):
        spread = np.linspace(-doubt, doubt, 100)
        changes = {name: Change(name, 1, 1, by, by + spread) for name, by in {"error": error, "tiles": tiles}.items()}
        return Verdict(smoke_bundle, "1", "", changes, [], Records())

    verdicts = [verdict(*candidate) for candidate in candidates]
    assert job._best(verdicts, print) is (None if chosen is None else verdicts[chosen])
