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
    a, b = to_direction(a_deg), to_direction(b_deg)
    chord = a - b
    # From the chord, which float32 resolves where it cannot a cosine. Never 0, where both weights would vanish.
    arc = 2 * np.arcsin(np.minimum(np.sqrt(np.einsum("...i,...i", chord, chord)) / 2, 1)) + 1e-9
    return to_angles(a * np.sin((1 - share) * arc)[..., None] + b * np.sin(share * arc)[..., None])


def resample(times_s: Floats, angles_deg: Floats, at_s: Floats) -> Floats:
    """A path's angles at other times. `times_s` never falls; of equal times the last counts; the ends hold."""
    before = times_s.searchsorted(np.maximum(at_s, times_s[0]) + SAME_TIME_S, "right") - 1
    angles: Floats = angles_deg.take(before, axis=0)
    past_s = at_s - times_s[before]
    between = (past_s > SAME_TIME_S) & (before < len(times_s) - 1)
    if between.any():
        before = before[between]
        after = times_s.searchsorted(times_s[before + 1], "right") - 1
        share = (past_s[between] / (times_s[after] - times_s[before])).astype(angles.dtype)
        angles[between] = slerp(angles_deg.take(before, axis=0), angles_deg.take(after, axis=0), share)
    return angles
