from collections import Counter

import numpy as np
import pytest

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import distance_deg
from tilehalo_training.data.synthetic import HARD_SHIFTS, NAMES, SIMPLE_SHIFTS, hard, simple, synthesise, turn

CORNERS_DEG = np.array([[-22.5, 30], [0, 45], [22.5, 30]])


def paths(traces):
    return np.stack([trace.angles_deg for trace in traces]).astype(float)


@pytest.mark.parametrize(("to", "angle"), [([50, 0], 0), ([20, 10], 90), ([20, -10], 90), ([5, 0], 180)])
def test_a_turn_runs_from_straight_on_to_straight_back(to, angle):
    assert turn(np.array([0.0, 0]), np.array([20.0, 0]), np.array(to, float)) == pytest.approx(angle, abs=1e-6)


@pytest.mark.parametrize("turn_deg", [(50, 60), (0, 30), (70, 180)])
def test_hard_waypoints_keep_to_the_band_and_the_turns(turn_deg):
    path = paths(hard(200, points=9, turn_deg=turn_deg))
    waypoints = path[:, ::11]  # nine legs put one at every eleventh sample
    assert 22 < abs(waypoints[..., 1]).max() < 22.5
    turns = turn(waypoints[:, :-2], waypoints[:, 1:-1], waypoints[:, 2:])
    np.testing.assert_allclose([turns.min(), turns.max()], turn_deg, atol=2)
    steps = distance_deg(path[:, 1:], path[:, :-1]).reshape(200, 9, 11)
    assert abs(steps - distance_deg(waypoints[:, 1:], waypoints[:, :-1])[..., None] / 11).max() < 1e-3


def test_more_points_are_faster():
    sets = [paths(hard(200, points=points)) for points in (2, 4, 5, 10)]
    assert np.all(np.diff([distance_deg(path[:, 1:], path[:, :-1]).mean() for path in sets]) > 0)


def test_simple_goes_round_the_corners_in_six_orders():
    path = paths(simple(600, sigma_rad=0))
    corner = np.abs(path[:, ::33, None] - CORNERS_DEG).sum(axis=-1).argmin(axis=-1)
    np.testing.assert_allclose(path[:, ::33], CORNERS_DEG[corner], atol=1e-4)
    assert {"".join("ABC"[i] for i in tour) for tour in corner} == {"ABCA", "ACBA", "BACB", "BCAB", "CABC", "CBAC"}
    np.testing.assert_allclose(path[:, 11], (2 * path[:, 0] + path[:, 33]) / 3, atol=1e-4)


def test_simple_noise_is_in_radians():
    miss = paths(simple(600, sigma_rad=0.05))[:, ::33] - paths(simple(600, sigma_rad=0))[:, ::33]
    assert np.radians(miss).std() == pytest.approx(0.05, rel=0.05)


def test_every_shifted_set_holds_valid_poses():
    sets = [hard(20, **options) for options in HARD_SHIFTS.values()]
    sets += [simple(20, **options) for options in SIMPLE_SHIFTS.values()]
    assert len(sets) == 12
    assert np.all(abs(np.stack([paths(traces) for traces in sets])) <= (180, 90))


@pytest.mark.parametrize("name", ["hard", "simple"])
def test_a_thesis_set_has_its_sizes_and_nothing_leaks_into_test(name):
    traces = synthesise(name)
    assert Counter(trace.split for trace in traces) == {"train": 1000, "test": 200}
    assert paths(traces).shape == (1200, 100, 2)
    assert len({(t.video, t.viewer) for t in traces}) == len({t.angles_deg[0].tobytes() for t in traces}) == 1200
    for names in ([trace.video for trace in traces], [trace.viewer for trace in traces]):
        assert len(set(names[:1000])) == 32
        assert set(names[:1000]).isdisjoint(names[1000:])


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides(name):
    first, again, other = (paths(synthesise(name, seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("easy", {}, "choose hard, simple, viewers"),
        ("hard", {"videos": 3}, "no option videos; it takes count, points, turn_deg"),
        ("hard", {"turn_deg": (60, 50)}, "range within 0 to 180"),
        ("hard", {"points": 0}, "give 1 to 99"),
        ("simple", {"count": 10**9}, "give 1 to 200,000"),
        ("simple", {"sigma_rad": float("nan")}, "sigma is nan"),
        ("viewers", {"videos": 10_000, "viewers": 10_000}, "ask for fewer"),
        ("viewers", {"seconds": 0}, "seconds"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(TraceError, match=message):
        synthesise(name, **options)
