"""Geometry on the unit sphere.

Angles are `(..., 2)` arrays of yaw and pitch in degrees, right and up positive. Directions are
`(..., 3)` arrays with x ahead, y right and z up.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

SAME_TIME_S = 1e-6
"""Times this close differ only by rounding, even on a clock that counts from 1970."""
_RADIAN = np.pi / 180


def wrap_deg(yaw_deg: Floats) -> Floats:
    """The same yaw from -180 to 180. Exact for any finite value."""
    rest = np.fmod(yaw_deg, 360)
    wrapped: Floats = rest - 360 * np.rint(rest / 360)
    return wrapped


def to_direction(angles_deg: Floats) -> Floats:
    radians = np.radians(angles_deg)
    cos, sin = np.cos(radians), np.sin(radians)
    direction = np.empty((*radians.shape[:-1], 3), radians.dtype)
    direction[..., 0] = cos[..., 1] * cos[..., 0]
    direction[..., 1] = cos[..., 1] * sin[..., 0]
    direction[..., 2] = sin[..., 1]
    return direction


def to_angles(direction: Floats) -> Floats:
    """The yaw and pitch of directions, which need not have unit length."""
    x, y, z = direction[..., 0], direction[..., 1], direction[..., 2]
    angles = np.empty((*direction.shape[:-1], 2), direction.dtype)
    np.arctan2(y, x, out=angles[..., 0])
    np.arctan2(z, np.sqrt(x * x + y * y), out=angles[..., 1])
    angles *= 180 / np.pi
    return angles


def distance_deg(a_deg: Floats, b_deg: Floats) -> Floats:
    """The great-circle distance between angles, accurate both near 0 and near 180."""
    a, b = to_direction(a_deg), to_direction(b_deg)
    distance: Floats = 2 * np.degrees(np.arctan2(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1)))
    return distance


def slerp(a_deg: Floats, b_deg: Floats, share: Floats) -> Floats:
    """The angles a `share` of the way from a to b along the shorter great circle."""
    # In a frame where a's yaw is zero, and an axis at a time: NumPy is slow along an axis of two or three.
    a_yaw, a_pitch, b_pitch = a_deg[..., 0], a_deg[..., 1] * _RADIAN, b_deg[..., 1] * _RADIAN
    turn = (b_deg[..., 0] - a_yaw) * _RADIAN
    ax, az, level, bz = np.cos(a_pitch), np.sin(a_pitch), np.cos(b_pitch), np.sin(b_pitch)
    bx, by = level * np.cos(turn), level * np.sin(turn)
    # From the chord, which float32 resolves where it cannot a cosine. Never 0, where both weights would vanish.
    arc = 2 * np.arcsin(np.minimum(np.sqrt((ax - bx) ** 2 + by**2 + (az - bz) ** 2) / 2, 1)) + 1e-9
    of_a, of_b = np.sin((1 - share) * arc), np.sin(share * arc)
    x, y, z = ax * of_a + bx * of_b, by * of_b, az * of_a + bz * of_b
    angles_deg = np.empty((*x.shape, 2), x.dtype)
    yaw_deg = a_yaw + np.arctan2(y, x) / _RADIAN
    angles_deg[..., 0] = yaw_deg - 360 * np.rint(yaw_deg / 360)
    angles_deg[..., 1] = np.arctan2(z, np.sqrt(x * x + y * y)) / _RADIAN
    return angles_deg


def resample(times_s: Floats, angles_deg: Floats, at_s: Floats) -> Floats:
    """A path's angles at other times. `times_s` never falls; of equal times the last counts; the ends hold."""
    if not (latest := np.append(times_s[1:] > times_s[:-1], True)).all():
        times_s, angles_deg = times_s[latest], angles_deg[latest]
    before = times_s[1:].searchsorted(at_s + SAME_TIME_S, "right")
    angles: Floats = angles_deg.take(before, axis=0)
    past_s = at_s - times_s.take(before)
    between = np.flatnonzero((past_s > SAME_TIME_S) & (before < len(times_s) - 1))
    if len(between):
        before = before.take(between)
        share = (past_s.take(between) / (times_s.take(before + 1) - times_s.take(before))).astype(angles.dtype)
        found = slerp(angles_deg.take(before, axis=0), angles_deg.take(before + 1, axis=0), share)
        angles[:, 0][between], angles[:, 1][between] = found.T
    return angles
