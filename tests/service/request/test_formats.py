import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tilehalo.geometry.sphere import distance_deg, to_angles
from tilehalo.request.formats import NOTATIONS

HALF = np.sqrt(0.5)


@pytest.mark.parametrize(
    ("name", "pose", "angles"),
    [
        ("yaw_pitch", [450, 10], [90, 10]),
        ("omaf", [90, 10], [-90, 10]),
        ("equirect", [0.75, 0.25], [90, 45]),
        ("webxr", [0, HALF, 0, HALF], [-90, 0]),  # right-handed: a positive turn about y is to the left
        ("webxr", [0.5, 0, 0, np.sqrt(0.75)], [0, 60]),
        ("unity", [0, HALF, 0, HALF], [90, 0]),
        ("unity", [0.5, 0, 0, np.sqrt(0.75)], [0, -60]),  # Unity's positive pitch looks down
        ("unity", [0, 1e308, 0, 1e308], [90, 0]),
    ],
)
def test_poses_worked_by_hand(name, pose, angles):
    assert NOTATIONS[name].read(np.array([pose], float))[0] == pytest.approx(angles, abs=1e-9)


@pytest.mark.parametrize(("name", "forward"), [("webxr", -1), ("unity", 1)])
def test_quaternions_agree_with_scipy_whatever_their_roll_and_sign(name, forward):
    rotations = Rotation.random(200, rng=0)
    right, up, depth = rotations.apply([0, 0, forward]).T
    expected = to_angles(np.stack([depth * forward, right, up], -1))
    for sign in (1, -1):
        assert distance_deg(NOTATIONS[name].read(sign * rotations.as_quat()), expected).max() < 1e-9


@pytest.mark.parametrize("name", NOTATIONS)
def test_what_is_written_reads_back(name):
    angles = np.random.default_rng(0).uniform([-180, -90], [180, 90], (200, 2))
    written = NOTATIONS[name].write(angles)
    assert not NOTATIONS[name].broken(written).any()
    assert NOTATIONS[name].read(written) == pytest.approx(angles)
