"""What the shipped model promises of its uncertainty."""

import numpy as np
import pytest

from tilehalo.errors import BundleError
from tilehalo.inference.calibration import MAX_WIDENING
from tilehalo.inference.graphs import Graph
from tilehalo.inference.model import Model
from tilehalo.store.bundle import SHIPPED, Bundle

STEP = np.arange(31)[:, None]
FAULTS = {
    "noise": lambda poses, rng: poses + rng.normal(0, 4, poses.shape),
    "dropouts to zero": lambda poses, rng: (poses + 30) * (STEP % 6 != 2),
    "coarse steps": lambda poses, rng: np.round(poses / 15) * 15,
    "stutter": lambda poses, rng: poses[STEP[:, 0] // 4 * 4] * [3, 1],
    "nodding": lambda poses, rng: poses + np.sin(2 * STEP) * [0, 25],
    "out of order": lambda poses, rng: rng.permutation(poses),
    "one wild pose": lambda poses, rng: poses + (STEP == 20) * [60, 50],
    "runaway": lambda poses, rng: poses + STEP * [-33, 0],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_tracker_loses_confidence_and_widens_the_halo(predictor, turning, fault):
    sound, faulty = predictor.predict(turning), predictor.predict(FAULTS[fault](turning, np.random.default_rng(0)))
    assert faulty["confidence"] < 0.5 < sound["confidence"]
    assert sum(faulty["rate"].values()) > sum(sound["rate"].values())
    assert np.mean(faulty["halo_deg"]) > 1.2 * np.mean(sound["halo_deg"])


def test_the_halo_widens_steadily_as_confidence_falls(turning):
    """The rate limit is lowered under one history, so that nothing but the confidence changes."""
    bundle = Bundle.read(SHIPPED)
    calibration, forecasts = bundle.manifest.calibration, []
    for lower in (0, 60, 1000):
        bundle.manifest.calibration = calibration.model_copy(
            update={"rate_limit": [limit - lower for limit in calibration.rate_limit], "doubt_edge": 2}
        )
        forecasts.append(Model.load(bundle).forecast(turning[None], np.array([31]), np.array([0.9])))
    sure, unsure, lost = (np.tan(np.radians(forecast.halo_deg) / 2) for forecast in forecasts)
    assert (sure < unsure).all()
    assert (unsure <= lost).all()
    assert lost / sure == pytest.approx(np.exp(MAX_WIDENING), rel=1e-3)


@pytest.mark.parametrize("noise_deg", [0, 0.02, 0.1])
@pytest.mark.parametrize("pitch", [0, -35, 20])
@pytest.mark.parametrize("length", [1, 5, 31])
def test_a_still_viewer_is_ordinary(predictor, turning, noise_deg, pitch, length):
    reply = predictor.predict(np.random.default_rng(0).normal([120, pitch], noise_deg, (length, 2)))
    assert reply["confidence"] > 0.5
    if length == 31:
        assert np.array(reply["positions"][:5]) == pytest.approx(np.tile([120, pitch], (5, 1)), abs=1.5)
        assert reply["halo_deg"][4] < 12
        assert reply["aleatoric_variance"][-1] < predictor.predict(turning)["aleatoric_variance"][-1]


def test_a_turn_carries_on(predictor, turning):
    yaw = np.array(predictor.predict(turning)["positions"])[:, 0]
    assert turning[-1, 0] < yaw[0] < yaw[2] < yaw[4]


def test_the_halo_grows_with_coverage_and_with_time(predictor, turning):
    halos = np.array([predictor.predict(turning, coverage=c)["halo_deg"] for c in np.linspace(0.5, 0.99, 30)])
    assert (np.diff(halos, axis=0) > 0).all()
    assert (np.diff(halos[:, ::4]) > 0).all()


def test_epistemic_variance_comes_from_the_dropout_masks(turning):
    model = Model.load(Bundle.read(SHIPPED))
    arguments = np.stack([turning, turning * [8, 1]]), np.array([31, 31]), np.array([0.9, 0.9])
    dropped = model.forecast(*arguments)
    assert (dropped.epistemic > 0).all()
    assert dropped.epistemic[1].mean() > dropped.epistemic[0].mean()
    model.masks[:] = 1
    whole = model.forecast(*arguments)
    assert whole.epistemic.max() < 1e-6
    assert np.array_equal(whole.positions_deg, dropped.positions_deg)


def test_samples_are_fixed_draws_around_the_positions(predictor, turning):
    reply = predictor.predict(np.add(turning, [145, 0]), samples=50)  # it crosses ±180°
    paths = np.unwrap(np.array([reply["positions"], *reply["trajectories"]]), period=360, axis=0)
    assert len(np.unique(paths, axis=0)) == 51
    assert paths[1:].mean(0) == pytest.approx(paths[0], abs=3)
    assert reply["sample_variance"] == pytest.approx(paths[1:].var(0).mean(-1), rel=0.02, abs=1e-3)
    first = predictor.predict(np.add(turning, [145, 0]), samples=2)["trajectories"]
    assert np.array(first) == pytest.approx(np.array(reply["trajectories"][:2]), abs=0.003)


def test_cuda_gives_the_cpus_answers(predictor, turning):
    bundle = Bundle.read(SHIPPED)
    try:
        Graph("encoder", bundle.load("encoder.onnx"), "cuda", {})
    except BundleError as error:
        pytest.skip(str(error))
    arguments = turning[None], np.array([31]), np.array([0.9])
    cpu, cuda = predictor.model.forecast(*arguments), Model.load(bundle, "cuda").forecast(*arguments)
    for name in ("positions_deg", "aleatoric", "rate", "halo_deg"):
        assert getattr(cuda, name) == pytest.approx(getattr(cpu, name), rel=1e-3, abs=0.01)
