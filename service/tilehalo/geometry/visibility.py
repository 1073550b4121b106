"""Tables of what a viewport sees from each pose of the lattice, for any screen in bounded time and memory.

Only viewports whose sides are multiples of `STOCK_DEG` are worked out from the geometry. Any other is a blend of the
up to four around it. Tables do not depend on the model, so they outlive a change of version.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from tilehalo.cache import Cache
from tilehalo.geometry.lattice import Lattice
from tilehalo.geometry.projections import Layout
from tilehalo.geometry.sphere import Floats
from tilehalo.geometry.tiles import in_view, view_shares

FINE_DEG, COARSE_DEG = 5.0, 7.5
STOCK_DEG = 10
STOCK_BYTES = 48 << 20
BLEND_BYTES = 32 << 20
_SHARE_STEP_DEG = 1.0
_TOUCH_STEP_DEG = 2.5
_WITHIN_CELL = (np.outer(np.arange(8), (1, 3)) % 8 + 0.5) / 8 - 0.5
"""A tile is touched or not, so the poses of a lattice's cell are averaged. No two of these share a yaw or a pitch."""

Measure = Literal["share", "touch"]
"""How much of the viewport falls in a tile, or whether any does."""


class View(NamedTuple):
    """What a table is of."""

    measure: Measure
    layout: Layout
    width_deg: float
    height_deg: float


@lru_cache(maxsize=64)
def lattice_of(measure: Measure, layout: Layout) -> Lattice:
    """Coarser for a touch, which is needed more often, and for a cube, whose few turns make its tables large."""
    return Lattice(layout, FINE_DEG if measure == "share" and layout.projection == "equirect" else COARSE_DEG)


def _build(view: View) -> Floats:
    lattice, (columns, rows, projection), fov_deg = lattice_of(view.measure, view.layout), view.layout, view[2:]
    if view.measure == "share":
        return lattice.table(
            view_shares(lattice.poses_deg, columns, rows, fov_deg, projection, step_deg=_SHARE_STEP_DEG)
        )
    poses_deg = lattice.poses_deg + (_WITHIN_CELL * lattice.spacing_deg)[:, None, None]
    seen = in_view(poses_deg, columns, rows, fov_deg, projection, step_deg=_TOUCH_STEP_DEG)
    return lattice.table(seen.mean(0, dtype=np.float32))


def _stock_sides(side_deg: float) -> list[tuple[int, float]]:
    """The stock sizes on either side, each with its weight."""
    below = STOCK_DEG * math.floor(side_deg / STOCK_DEG)
    past = (side_deg - below) / STOCK_DEG
    return [(below, 1 - past), (below + STOCK_DEG, past)] if past else [(below, 1.0)]


def _stock_views(view: View) -> list[tuple[View, float]]:
    return [
        (View(view.measure, view.layout, width_deg, height_deg), across * up)
        for width_deg, across in _stock_sides(view.width_deg)
        for height_deg, up in _stock_sides(view.height_deg)
    ]


def _blend(view: View) -> Floats:
    (first, weight), *others = _stock_views(view)
    table = _STOCK[first] * weight
    for other, weight in others:
        table += _STOCK[other] * weight
    return table


_STOCK: Cache[View, Floats] = Cache(_build, lambda table: table.nbytes, STOCK_BYTES)
TABLES: Cache[View, Floats] = Cache(_blend, lambda table: table.nbytes, BLEND_BYTES)


def is_ready(view: View) -> bool:
    """Whether its table needs no slow work."""
    return view in TABLES or all(stock in _STOCK for stock, _ in _stock_views(view))


def prepare(*views: View) -> None:
    """Do the slow work, without holding up the blends of other views."""
    for view in views:
        for stock, _ in _stock_views(view):
            _STOCK[stock]
