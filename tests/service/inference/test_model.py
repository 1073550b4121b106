"""What the shipped model promises of its uncertainty."""

from itertools import product

import numpy as np
import pytest

from tilehalo import Predictor
from tilehalo.errors import BundleError
from tilehalo.geometry.sphere import distance_deg
from tilehalo.inference import graphs
from tilehalo.inference.calibration import MAX_WIDENING
from tilehalo.inference.model import Model
from tilehalo.request.history import on_the_clock
from tilehalo.store.bundle import SHIPPED, Bundle


def asked(poses):
    return on_the_clock(poses, np.array([len(poses)])), np.array([0.9])


STEP = np.arange(31)[:, None]
FAULTS = {
    "noise": lambda poses, rng: poses + rng.normal(0, 4, poses.shape),
    "dropouts to zero": lambda poses, rng: (poses + 30) * (STEP % 6 != 2),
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
        forecasts.append(Model.load(bundle).forecast(*asked(turning)))
    sure, unsure, lost = (np.tan(np.radians(forecast.halo_deg) / 2) for forecast in forecasts)
    assert (sure < unsure).all()
    assert (unsure <= lost).all()
    assert (lost / sure > 0.999 * np.exp(MAX_WIDENING)).all()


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


@pytest.mark.parametrize("fault", FAULTS)
def test_the_epistemic_variance_rises_for_motion_that_was_never_seen(predictor, turning, fault):
    sound, faulty = predictor.predict(turning), predictor.predict(FAULTS[fault](turning, np.random.default_rng(0)))
    assert np.mean(faulty["epistemic_variance"]) > 3 * np.mean(sound["epistemic_variance"])


def test_a_field_that_is_not_asked_for_runs_no_graph(turning):
    predictor = Predictor()
    del predictor.model.network.graphs["ensemble"], predictor.model.network.graphs["sampler"]
    assert list(predictor.predict(turning, samples=5, fields=["halo_deg"])) == ["halo_deg"]


POINTERS = {
    "a drag that stops dead": np.r_[np.zeros(15), 3, 14, 33, 52, 61, np.full(11, 63)],
    "a flick": np.r_[np.zeros(26), 25, np.full(4, 70)],
    "a key held": np.r_[np.zeros(20), 12 * np.arange(1, 12)],
    "a key pressed twice": np.r_[np.zeros(5), 9, 18, 27, np.full(13, 31), 25, 16, np.full(8, 7)],
}


@pytest.mark.parametrize(
    ("motion", "slope"), [*product(POINTERS, [0]), ("a drag that stops dead", 0.1), ("a flick", 0.2)]
)
def test_pointer_motion_is_ordinary(predictor, motion, slope):
    assert predictor.predict(POINTERS[motion][:, None] * [1, slope])["confidence"] > 0.5


@pytest.mark.parametrize("snap_deg", [30, -45])
def test_a_snap_turn_is_ordinary(predictor, turning, snap_deg):
    assert predictor.predict(turning + (STEP > 24) * [snap_deg, 0])["confidence"] > 0.5


def viewing(turning, yaws):
    """A minute that ends with the same 6 s, which come to rest at a yaw of about 30."""
    return np.r_[np.stack([yaws, np.sin(np.arange(len(yaws)))], -1), turning[::-1] * [-1, 1] + [10, 0]]


def test_a_viewer_is_expected_back_where_they_have_been(predictor, turning):
    sway = 10 * np.sin(np.arange(300) / 7)
    left, right = (predictor.predict(viewing(turning, home + sway))["positions"][-1][0] for home in (-20, 80))
    assert left + 15 < right


def test_a_restless_viewers_pause_gets_a_larger_halo(predictor, turning):
    calm, restless = (predictor.predict(viewing(turning, size * np.sin(np.arange(300) / 7))) for size in (5, 150))
    assert restless["halo_deg"][-1] > 1.3 * calm["halo_deg"][-1]
    assert restless["rate"] == calm["rate"]


def test_samples_are_alternative_futures(predictor, turning):
    reply = predictor.predict(np.add(turning, [145, 0]), samples=50)  # it crosses ±180°
    paths = np.array(reply["trajectories"])
    apart_deg = distance_deg(paths[:5, None, -1], paths[None, :5, -1])
    assert apart_deg[np.triu_indices(5, 1)].min() > 8
    assert apart_deg.max() > reply["halo_deg"][-1] / 2
    assert distance_deg(paths[:, 0], np.array(reply["positions"][0])).max() < 20
    near_first = (paths - paths[0] + 180) % 360 - 180
    assert reply["sample_variance"] == pytest.approx(near_first.var(0).mean(-1), rel=0.02, abs=1e-3)
    assert predictor.predict(np.add(turning, [145, 0]), samples=2)["trajectories"] == reply["trajectories"][:2]


def test_a_cuda_failure_gives_its_own_cause(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("CUDA failure 35: driver version is insufficient")

    monkeypatch.setattr(graphs.onnxruntime, "get_available_providers", lambda: [graphs.CUDA[0]])
    monkeypatch.setattr(graphs.onnxruntime, "preload_dlls", lambda: print("Failed to load libcudnn.so.9: not found"))
    cpu_only = graphs.onnxruntime.InferenceSession
    monkeypatch.setattr(
        graphs.onnxruntime, "InferenceSession", lambda content, *_, **__: cpu_only(content, providers=[graphs.CPU[0]])
    )
    with pytest.raises(BundleError, match=r"cannot run on CUDA: Failed to load libcudnn\.so\.9"):
        Predictor(device="cuda")
    monkeypatch.setattr(graphs.onnxruntime, "InferenceSession", refuse)
    with pytest.raises(BundleError, match="on CUDA: CUDA failure 35: driver version is insufficient"):
        Predictor(device="cuda")


def test_cuda_gives_the_cpus_answers(predictor, turning):
    try:
        on_cuda = Model.load(Bundle.read(SHIPPED), "cuda")
    except BundleError as error:
        if "on CUDA" not in str(error):
            raise
        pytest.skip(str(error))
    cpu, cuda = predictor.model.forecast(*asked(turning)), on_cuda.forecast(*asked(turning))
    for name in ("positions_deg", "aleatoric", "rate", "halo_deg"):
        assert getattr(cuda, name) == pytest.approx(getattr(cpu, name), rel=1e-3, abs=0.01)
