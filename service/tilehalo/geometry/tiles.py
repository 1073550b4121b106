"""Which tiles of an equirectangular grid a viewport touches, and which steps a segment holds."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import Floats
from tilehalo.timing import FUTURE, STEP_S

MERIDIAN_STEP_DEG = 1.0
_CHUNK = 256
_EPSILON = 1e-6


class Span(NamedTuple):
    """A segment, which holds the steps with start < t ≤ end: `positions[first:last]`."""

    start_s: float
    end_s: float
    first: int
    last: int
    partial: bool


@lru_cache(maxsize=1024)
def segments(segment_s: float, start_s: float) -> tuple[Span, ...]:
    horizon_s = FUTURE * STEP_S
    spans: list[Span] = []
    first = min(math.floor(start_s / STEP_S + _EPSILON), FUTURE - 1)
    while first < FUTURE:
        begin_s = start_s + len(spans) * segment_s
        end_s = min(begin_s + segment_s, horizon_s)
        last = max(math.floor(end_s / STEP_S + _EPSILON), first + 1)
        spans.append(Span(round(begin_s, 6), round(end_s, 6), first, last, begin_s + segment_s > horizon_s + _EPSILON))
        first = last
    return tuple(spans)


def in_view(angles_deg: Floats, columns: int, rows: int, fov_deg: Sequence[float]) -> NDArray[np.bool_]:
    """(..., rows * columns): the tiles that a level, rectilinear viewport centred on each pose touches."""
    flat = np.radians(np.reshape(angles_deg, (-1, 2)).astype(np.float32))
    seen = np.empty((len(flat), rows, columns), bool)
    edges = np.tan(np.radians(np.linspace(90, -90, rows + 1).clip(-90 + 1e-4, 90 - 1e-4)))[:, None]
    # Each column is probed along a few meridians, the outer two just inside its edges.
    across = np.linspace(1e-5, 1 - 1e-5, math.ceil(360 / columns / MERIDIAN_STEP_DEG) + 1)
    meridians = np.radians((np.arange(columns)[:, None] + across) * 360 / columns - 180).astype(np.float32)
    for start in range(0, len(flat), _CHUNK):
        yaw, pitch = flat[start : start + _CHUNK].T[..., None, None]
        low, high = _heights(meridians - yaw, pitch, fov_deg)
        low, high = low.min(2)[:, None], high.max(2)[:, None]
        seen[start : start + _CHUNK] = (low < edges[:-1] - _EPSILON) & (high > edges[1:] + _EPSILON)
    return seen.reshape(*np.shape(angles_deg)[:-1], rows * columns)


def _heights(turn: Floats, pitch: Floats, fov_deg: Sequence[float]) -> tuple[Floats, Floats]:
    """The range of tan(latitude) in view on the meridians `turn` radians from the view's centre.

    A point of a meridian lies along (cos turn, sin turn, height). The view is the inside of four planes,
    of which the two sides act as one, and each is a linear bound on the height. That holds at the poles
    too, where the range is unbounded.
    """
    wide, tall = (math.tan(math.radians(side) / 2) for side in fov_deg)
    cos, sin, ahead = np.cos(pitch), np.sin(pitch), np.cos(turn)
    bounds = [  # level + slope * height ≥ 0
        (wide * cos * ahead - abs(np.sin(turn)), wide * sin),
        ((tall * cos + sin) * ahead, tall * sin - cos),
        ((tall * cos - sin) * ahead, tall * sin + cos),
    ]
    low, high = np.full_like(turn, -np.inf), np.full_like(turn, np.inf)
    for level, slope in bounds:
        rising = slope >= 0
        limit = level / np.where(rising, -slope - 1e-12, -slope)
        np.maximum(low, limit, out=low, where=rising)
        np.minimum(high, limit, out=high, where=~rising)
    missed = low >= high
    low[missed], high[missed] = np.inf, -np.inf
    return low, high
