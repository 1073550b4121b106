"""The five ways to write a pose, to and from yaw and pitch in degrees."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilehalo.geometry.sphere import Floats, to_angles, wrap_deg
from tilehalo.request.schema import Format

SLACK = 1 + 1e-6
"""A value at the end of its range may have been rounded to just past it."""


def past_a_pole(poses: Floats) -> Any:
    """For each of (n, 2) poses, whether its second angle is outside -90 to 90 by more than rounding."""
    return abs(poses[:, 1]) > 90 * SLACK


class Notation(NamedTuple):
    shape: str
    width: int
    rule: str
    broken: Callable[[Floats], Any]
    """For each of (n, width) poses, whether it breaks the rule."""
    read: Callable[[Floats], Floats]
    write: Callable[[Floats], Floats]
    decimals: int
    """Enough for a thousandth of a degree."""


def _angles(shape: str, second: str, yaw_sign: int) -> Notation:
    signs = np.array([yaw_sign, 1], np.float32)

    def flip(poses: Floats) -> Floats:
        return poses if yaw_sign == 1 else poses * signs

    def read(poses: Floats) -> Floats:
        # Few yaws need wrapping, which is slow. A pitch is already in range, so it is left alone.
        return flip(wrap_deg(poses) if abs(poses).max() > 180 else poses.copy())

    return Notation(shape, 2, f"{second} must be from -90 to 90", past_a_pole, read, flip, 3)


def _quaternions(handedness: int) -> Notation:
    """Left-handed looking along +z is 1; right-handed looking along -z is -1, which mirrors x and y."""

    def read(poses: Floats) -> Floats:
        x, y, z, w = poses.T / abs(poses.T).max(0)  # scaled first, so that no square overflows
        side = 2 * handedness
        return to_angles(np.stack([w * w + z * z - x * x - y * y, side * (x * z + w * y), side * (y * z - w * x)], -1))

    def write(angles_deg: Floats) -> Floats:
        half = angles_deg * (np.pi / 360)
        (cos_yaw, cos_pitch), (sin_yaw, sin_pitch) = (np.moveaxis(f(half), -1, 0) for f in (np.cos, np.sin))
        x, y = -handedness * cos_yaw * sin_pitch, handedness * sin_yaw * cos_pitch
        return np.stack([x, y, sin_yaw * sin_pitch, cos_yaw * cos_pitch], -1)

    return Notation(
        "[x, y, z, w]", 4, "a zero quaternion is no rotation", lambda p: (abs(p) < 1e-6).all(1), read, write, 6
    )


_PICTURE_DEG = np.array([360, -180], np.float32)

NOTATIONS: dict[Format, Notation] = {
    "yaw_pitch": _angles("[yaw, pitch]", "pitch", 1),
    "omaf": _angles("[azimuth, elevation]", "elevation", -1),
    "equirect": Notation(
        "[u, v]",
        2,
        "u and v must be from 0 to 1",
        lambda poses: (abs(poses - 0.5) > 0.5 * SLACK).any(1),
        lambda poses: (poses - 0.5) * _PICTURE_DEG,
        lambda angles_deg: angles_deg / _PICTURE_DEG + 0.5,
        6,
    ),
    "webxr": _quaternions(-1),
    "unity": _quaternions(1),
}
