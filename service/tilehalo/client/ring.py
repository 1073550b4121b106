"""The fallback of `tiles`: those near the current view. `ring` in tilehalo.js gives the same ones."""

from collections.abc import Sequence

import numpy as np

from tilehalo.geometry.projections import Layout, Projection
from tilehalo.geometry.sphere import Floats, distance_deg, to_angles, wrap_deg

MARGIN_DEG = 50.0
FADE_DEG = 60
"""Heads turn far more than they tilt, so the margin is whole at the horizon and gone this far from it."""


def tile_centres(columns: int, rows: int) -> Floats:
    """(tiles, 2) yaw and pitch, row by row from the top left."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.stack([(column + 0.5) * 360 / columns - 180, 90 - (row + 0.5) * 180 / rows], axis=-1)


def ring(
    view_deg: Floats,
    columns: int,
    rows: int,
    fov_deg: Sequence[float],
    margin_deg: float,
    projection: Projection = "equirect",
) -> list[int]:
    """The tiles that come within `margin_deg` of the circle through the viewport's corners, nearest first."""
    measure = _equirect_tiles if projection == "equirect" else _cube_tiles
    distance, off_horizon_deg = measure(view_deg, Layout(columns, rows, projection))
    distance = distance.round(3)
    corner_deg = np.degrees(np.arctan(np.hypot(*np.tan(np.radians(fov_deg) / 2))))
    reach_deg = corner_deg + margin_deg * (1 - off_horizon_deg / FADE_DEG).clip(0, 1)
    order = np.argsort(distance, kind="stable")
    return [int(tile) for tile in order if distance[tile] <= reach_deg[tile]]


def _equirect_tiles(view_deg: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """How far each tile is from the view, and from the horizon."""
    yaw, pitch = tile_centres(layout.columns, layout.rows).T
    aside = (np.abs(wrap_deg(view_deg[0] - yaw)) - 180 / layout.columns).clip(0)
    top, bottom = pitch + 90 / layout.rows, pitch - 90 / layout.rows
    # A tile's nearest point is on its nearest meridian: at one end, or where that passes closest.
    tilt = np.radians(view_deg[1])
    closest = np.degrees(np.arctan2(np.sin(tilt), np.cos(tilt) * np.cos(np.radians(aside)))).clip(bottom, top)
    points = np.stack(np.broadcast_arrays(aside, [top, bottom, closest]), axis=-1)
    return distance_deg(np.array([0.0, view_deg[1]]), points).min(axis=0), np.maximum(bottom, -top)


def _cube_tiles(view_deg: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """The same for a circle around each tile. The distance is negative from inside it."""
    feet = layout.feet(np.array([0.0, 1.0]))[:, :, None]  # (sides, faces, 1, columns, 3)
    points = feet + layout.heights()[:, None, None] * layout.ups()[:, None, None]
    corners = np.concatenate([points[:, :, :-1], points[:, :, 1:]]).reshape(4, -1, 3)
    centres_deg = to_angles(corners.sum(0))
    radius_deg = distance_deg(centres_deg, to_angles(corners)).max(0)
    return distance_deg(view_deg, centres_deg) - radius_deg, abs(centres_deg[:, 1]) - radius_deg
