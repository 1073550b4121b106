"""The clients' fallback: the tiles near the current view. `ring` in tilehalo.js gives the same ones."""

from collections.abc import Sequence

import numpy as np

from tilehalo.geometry.sphere import Floats, distance_deg, wrap_deg

MARGIN_DEG = 50.0
FADE_DEG = 60
"""Heads turn far more than they tilt, so the margin is whole at the horizon and gone this far from it."""


def tile_centres(columns: int, rows: int) -> Floats:
    """(tiles, 2) yaw and pitch, row by row from the top left."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.stack([(column + 0.5) * 360 / columns - 180, 90 - (row + 0.5) * 180 / rows], axis=-1)


def ring(view_deg: Floats, columns: int, rows: int, fov_deg: Sequence[float], margin_deg: float) -> list[int]:
    """The tiles that come within `margin_deg` of the circle through the viewport's corners, nearest first."""
    yaw, pitch = tile_centres(columns, rows).T
    aside = (np.abs(wrap_deg(view_deg[0] - yaw)) - 180 / columns).clip(0)
    top, bottom = pitch + 90 / rows, pitch - 90 / rows
    # A tile's nearest point is on its nearest meridian: at one end, or where that passes closest.
    tilt = np.radians(view_deg[1])
    closest = np.degrees(np.arctan2(np.sin(tilt), np.cos(tilt) * np.cos(np.radians(aside)))).clip(bottom, top)
    points = np.stack(np.broadcast_arrays(aside, [top, bottom, closest]), axis=-1)
    distance = distance_deg(np.array([0.0, view_deg[1]]), points).min(axis=0).round(3)
    corner_deg = np.degrees(np.arctan(np.hypot(*np.tan(np.radians(fov_deg) / 2))))
    reach_deg = corner_deg + margin_deg * (1 - np.maximum(bottom, -top) / FADE_DEG).clip(0, 1)
    order = np.argsort(distance, kind="stable")
    return [int(tile) for tile in order if distance[tile] <= reach_deg[tile]]
