"""Which tiles a viewport touches and how much of it each fills, and which steps a segment holds."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.projections import Layout, Projection
from tilehalo.geometry.sphere import Floats
from tilehalo.timing import FUTURE, STEP_S

_USUAL_VIEW_DEG = 60
"""A view narrower than this, or within this of 180°, needs lines closer together in proportion."""
_VALUES_AT_ONCE = 1 << 16
_EPSILON = 1e-6


class Span(NamedTuple):
    """A segment, which holds the steps with start < t ≤ end: `positions[first:last]`."""

    start_s: float
    end_s: float
    first: int
    last: int
    partial: bool


@lru_cache(maxsize=1024)
def segments(segment_s: float, start_s: float, most: int | None = None) -> tuple[Span, ...]:
    horizon_s = FUTURE * STEP_S
    spans: list[Span] = []
    first = min(math.floor(start_s / STEP_S + _EPSILON), FUTURE - 1)
    while first < FUTURE and len(spans) != most:
        begin_s = start_s + len(spans) * segment_s
        end_s = min(begin_s + segment_s, horizon_s)
        last = max(math.floor(end_s / STEP_S + _EPSILON), first + 1)
        spans.append(Span(round(begin_s, 6), round(end_s, 6), first, last, begin_s + segment_s > horizon_s + _EPSILON))
        first = last
    return tuple(spans)


def in_view(
    angles_deg: Floats,
    columns: int,
    rows: int,
    fov_deg: Sequence[float],
    projection: Projection = "equirect",
    *,
    step_deg: float = 1.0,
) -> NDArray[np.bool_]:
    """(..., tiles): the tiles that a level, rectilinear viewport centred on each pose touches.

    Each column is probed along lines `step_deg` apart, the outer two just inside its edges.
    """
    layout = Layout(columns, rows, projection)
    feet = layout.feet(np.linspace(1e-5, 1 - 1e-5, _lines(layout, min(fov_deg), step_deg) + 1))
    edges = layout.heights().astype(np.float32)[:, None, None]
    seen = np.empty((math.prod(np.shape(angles_deg)[:-1]), layout.faces, rows, columns), bool)
    for part, low, high, *_ in _sweep(angles_deg, layout, feet, fov_deg):
        missed = low >= high
        low, high = np.where(missed, np.inf, low).min(0)[:, None], np.where(missed, -np.inf, high).max(0)[:, None]
        seen[part] = ((low < edges[:-1] - _EPSILON) & (high > edges[1:] + _EPSILON)).transpose(3, 0, 1, 2)
    return seen.reshape(*np.shape(angles_deg)[:-1], layout.tiles)


def view_shares(
    angles_deg: Floats,
    columns: int,
    rows: int,
    fov_deg: Sequence[float],
    projection: Projection = "equirect",
    *,
    step_deg: float = 0.5,
) -> Floats:
    """(..., tiles): the share of the pixels of a level, rectilinear viewport on each pose that fall in each tile.

    A strip of a face covers `width * d(height) / depth³` of the screen, where depth is along the line of sight. That is
    integrated exactly along lines `step_deg` apart, and summed across them.
    """
    layout = Layout(columns, rows, projection)
    across = np.linspace(0, 1, 2 * _lines(layout, min(*fov_deg, 180 - max(fov_deg)), step_deg) + 1)
    widths = np.linalg.norm(np.diff(layout.feet(across[::2]), axis=0), axis=-1).astype(np.float32)
    edges = layout.heights().astype(np.float32)
    areas = np.empty((math.prod(np.shape(angles_deg)[:-1]), layout.faces, rows, columns), np.float32)
    for part, low, high, depth, deeper in _sweep(angles_deg, layout, layout.feet(across[1::2]), fov_deg):
        for row in range(rows):
            bottom = np.clip(low, edges[row + 1], edges[row])
            top = np.maximum(np.minimum(high, edges[row]), bottom)
            near, far = depth + deeper * bottom, depth + deeper * top
            strips = (top - bottom) * (near + far) / (np.square(near * far) + 1e-30)
            areas[part, :, row] = np.einsum("lfcp,lfc->pfc", strips, widths)
    shares = areas.reshape(*np.shape(angles_deg)[:-1], layout.tiles)
    shares /= shares.sum(-1, keepdims=True)
    return shares


def _lines(layout: Layout, detail_deg: float, step_deg: float) -> int:
    """How many lines each column needs."""
    return math.ceil(layout.column_deg / step_deg * math.ceil(_USUAL_VIEW_DEG / detail_deg))


def _sweep(
    angles_deg: Floats, layout: Layout, feet: Floats, fov_deg: Sequence[float]
) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
    """For some poses at a time, as (lines, faces, columns, poses): the lowest and highest height in view on each line,
    the depth of its foot, and the depth that a unit of height adds.

    The view is the inside of four planes, and each is a linear bound on the height. That holds at the poles too, where
    the range is unbounded. On a line that misses the view, the lowest is not below the highest.
    """
    axes = _view_axes(np.reshape(angles_deg, (-1, 2)))
    wide, tall = (math.tan(math.radians(side) / 2) for side in fov_deg)
    normals = np.array([(1, 0, 0), (wide, 1, 0), (wide, -1, 0), (tall, 0, 1), (tall, 0, -1)])
    planes = np.tensordot(normals, axes, 1).astype(np.float32)  # the screen's, then the four sides'
    flat_feet, ups = feet.reshape(-1, 3).astype(np.float32), layout.ups().astype(np.float32)
    at_once = max(1, _VALUES_AT_ONCE // len(flat_feet))
    for first in range(0, planes.shape[-1], at_once):
        part = slice(first, first + at_once)
        depth, *levels = (flat_feet @ planes[..., part]).reshape(len(planes), *feet.shape[:-1], -1)
        deeper, *slopes = (ups @ planes[..., part])[:, :, None]
        low, high = np.full_like(depth, -np.inf), np.full_like(depth, np.inf)
        for level, slope in zip(levels, slopes, strict=True):  # level + slope * height ≥ 0
            rising = slope >= 0
            level /= np.where(rising, -slope - 1e-12, -slope)
            # Of the two bounds, the one that this plane does not set is pushed out to infinity.
            np.maximum(low, level - np.where(rising, 0, np.inf).astype(np.float32), out=low)
            np.minimum(high, level + np.where(rising, np.inf, 0).astype(np.float32), out=high)
        yield part, low, high, depth, deeper


def _view_axes(angles_deg: Floats) -> Floats:
    """(3, 3, poses): where a level view's ahead, right and up point."""
    yaw, pitch = np.radians(angles_deg.T, dtype=float)
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array(
        [
            (np.cos(pitch) * cos, np.cos(pitch) * sin, np.sin(pitch)),
            (-sin, cos, np.zeros_like(yaw)),
            (-np.sin(pitch) * cos, -np.sin(pitch) * sin, np.cos(pitch)),
        ]
    )
