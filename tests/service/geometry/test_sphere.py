import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.geometry.sphere import distance_deg, resample, slerp, to_angles, to_direction, wrap_deg

poses = st.tuples(st.floats(-180, 180), st.floats(-90, 90)).map(np.array)


@pytest.mark.parametrize(("yaw", "wrapped"), [(190, -170), (-190, 170), (725, 5), (1e17, -80), (-0.5, -0.5)])
def test_wrap(yaw, wrapped):
    assert wrap_deg(np.array(float(yaw))) == wrapped


@pytest.mark.parametrize(
    ("a", "b", "distance"),
    [([179, 0], [-179, 0], 2), ([0, 89], [180, 89], 2), ([0, 0], [180, 0], 180), ([0, 0], [1e-6, 0], 1e-6)],
)
def test_distance(a, b, distance):
    assert distance_deg(np.array(a, float), np.array(b, float)) == pytest.approx(distance)


@given(poses)
def test_directions_round_trip(pose):
    assert distance_deg(to_angles(3 * to_direction(pose)), pose) < 1e-9


@given(poses, poses, st.floats(0, 1))
def test_slerp_keeps_to_the_shorter_arc(a, b, share):
    whole = distance_deg(a, b)
    between = slerp(a, b, np.array(share))
    assert np.isfinite(between).all()
    if whole < 179:
        assert distance_deg(a, between) == pytest.approx(share * whole, abs=1e-4)
        assert distance_deg(between, b) == pytest.approx((1 - share) * whole, abs=1e-4)


def test_a_path_over_the_pole_does_not_sweep_the_horizon():
    path = resample(np.array([0.0, 1]), np.array([[0.0, 80], [180, 80]]), np.array([0.25, 0.75]))
    assert abs(path) == pytest.approx(np.array([[0, 85], [180, 85]]), abs=1e-6)


def test_resample_holds_the_ends_and_takes_the_last_of_equal_times():
    times, yaw = np.array([0.0, 0, 1, 1, 2]), np.array([99.0, 0, 99, 10, 20])
    path = resample(times, np.stack([yaw, 0 * yaw], -1), np.array([-1, 0, 0.5, 1, 1.5, 9]))
    assert path[:, 0] == pytest.approx([0, 0, 5, 10, 15, 20])
