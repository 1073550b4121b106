"""A bundle that 0.1.0 wrote."""

from pathlib import Path

import pytest

from tilehalo import Predictor
from tilehalo.errors import BundleError
from tilehalo.store.bundle import Bundle
from tilehalo.store.models import ModelStore
from tilehalo_training.calibrate import calibrate
from tilehalo_training.fit import fit
from tilehalo_training.presets import SERVED
from tilehalo_training.provenance import Seen, was_seen
from tilehalo_training.publish import publish

OLD = Path(__file__).parents[1] / "released" / "store" / "1"


def test_it_calibrates_and_publishes(viewers, turning, tmp_path):
    old = Bundle.read(OLD)
    old.manifest.training.preset["calibration_windows"] = 1_000
    new = calibrate(old, viewers, tmp_path / "new")
    assert was_seen(Bundle.read(new.path), viewers).all()
    assert Seen.of(new).fitted_motions.tolist() == Seen.of(old).fitted_motions.tolist()
    assert publish(new, ModelStore(tmp_path / "store"), gate=None, dry_run=False, say=print) == "1"
    before, after = (Predictor(path).predict(turning, samples=3) for path in (OLD, tmp_path / "store" / "1"))
    assert after["halo_deg"] != before["halo_deg"]
    for name in ("positions", "trajectories", "epistemic_variance"):
        assert after[name] == before[name]


def test_it_cannot_start_a_fit(viewers, tmp_path):
    with pytest.raises(BundleError, match="format 1"):
        fit(viewers, tmp_path / "new", SERVED, parent=Bundle.read(OLD))
