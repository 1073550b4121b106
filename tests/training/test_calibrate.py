from dataclasses import replace

import numpy as np
import pytest

from tilehalo.errors import TraceError
from tilehalo.inference.model import Model
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo.store.calibration import COVERAGES
from tilehalo_training import bundles, provenance
from tilehalo_training.calibrate import calibrate, conformal_quantiles
from tilehalo_training.data.synthetic import synthesise
from tilehalo_training.data.windows import Windows
from tilehalo_training.evaluation.evaluate import evaluate
from tilehalo_training.evaluation.trial import run_trial

ANY = np.resize([0, 3, 0, 64], 1500)
"""Audiences of every size. Coverage is kept within each group, and not within each pair of groups."""


def shaky(seed):
    """An operator whose viewers are unlike the training data: synthetic, and on a noisy tracker."""
    rng = np.random.default_rng(seed)
    traces = synthesise("viewers", seed, videos=200, viewers=8, seconds=30)
    noisy = (trace.angles_deg + rng.normal(0, 2, trace.angles_deg.shape) for trace in traces)
    return [
        replace(t, angles_deg=a.clip([-180, -90], [180, 90]).astype("f")) for t, a in zip(traces, noisy, strict=True)
    ]


@pytest.fixture(scope="module")
def recalibrated(tmp_path_factory):
    shipped = Bundle.read(SHIPPED)
    shipped.manifest.training.preset["calibration_windows"] = 12_000
    return calibrate(shipped, shaky(1), tmp_path_factory.mktemp("calibrated") / "bundle")


def test_the_conformal_rank_worked_by_hand():
    scores = np.broadcast_to(np.arange(19.0, 0, -1)[:, None, None], (19, len(COVERAGES), 25))
    assert conformal_quantiles(scores)[:, 0].tolist() == [10, 12, 14, 16, 17, 18, 19, 19, 19]


def test_calibration_refits_every_promise_and_no_weight(recalibrated):
    shipped, fresh = Bundle.read(SHIPPED), shaky(2)
    before, after = (evaluate(Model.load(b), fresh, most=2000).figures for b in (shipped, recalibrated))
    assert before["flagged"] > 0.2
    assert after["flagged"] < 0.04
    assert after["halo_gap_worst_step"] < 0.04
    assert after["halo_gap_worst_pace"] < 0.05
    assert after["halo_coverage_least_confident"] == pytest.approx(0.9, abs=0.05)
    assert after["variance_scale"] == pytest.approx(1, abs=0.2)
    assert after["tile_calibration"] < 0.02
    assert after["error_deg"] == before["error_deg"]
    assert recalibrated.files[bundles.WEIGHTS] == shipped.files[bundles.WEIGHTS]


@pytest.mark.parametrize(("length", "audience"), [(1, ANY), (4, 0), (31, 0), (31, 1), (31, 5), (31, 64)])
@pytest.mark.parametrize("coverage", [0.55, 0.8, 0.97])
def test_coverage_holds_on_fresh_traces(recalibrated, length, audience, coverage):
    windows = Windows(fresh := shaky(2), fresh)
    trial = run_trial(Model.load(recalibrated), windows, windows.spaced(1500), length, audience, coverage)
    assert (trial.error_deg <= trial.forecast.halo_deg).mean() == pytest.approx(coverage, abs=0.045)


def test_traces_that_were_fitted_cannot_calibrate(smoke_bundle, viewers, tmp_path):
    fitted = [
        trace for trace, known in zip(viewers, provenance.was_fitted(smoke_bundle, viewers), strict=True) if known
    ]
    with pytest.raises(TraceError, match="fitted on every one"):
        calibrate(smoke_bundle, fitted, tmp_path / "out")
