"""Viewport shares with no model: the current view, spread by how far heads move. tilehalo.js has the same law.

The constants are fitted to the quantiles of the five data sets' `train` splits: see docs/players.md.
"""

import numpy as np
from numpy.typing import ArrayLike

from tilehalo.geometry.sphere import Floats
from tilehalo.geometry.tiles import view_shares
from tilehalo.request.schema import Tiles

TURN_S = 7.0
"""The median turn grows towards 90°, and is half of that after this long."""
LEVEL_S = 3.2
"""A head has come half of the way back to the horizon after this long."""
TILT_DEG, TILT_S = 9.5, 1.0
"""The logistic scale of the pitch about that course, and when it has reached half of it."""
FARTHEST_S = 30.0

_PAIRS = 55
_STEP_DEG = 3
# A Fibonacci lattice of quantiles of the turn and the tilt. Each turn is taken both ways.
_TURN = np.tile((np.arange(_PAIRS) + 0.5) / _PAIRS, 2)
_TILT = (np.arange(_PAIRS) * 34 % _PAIRS + 0.5) / _PAIRS
_TILT = np.r_[_TILT, 1 - _TILT]
_SIDE = np.repeat([1, -1], _PAIRS)


def spread(view_deg: ArrayLike, ahead_s: ArrayLike, tiles: Tiles, width: float = 1.0) -> Floats:
    """(..., tiles): expected shares `ahead_s` after the views (..., 2). `width` scales how far heads move."""
    view = np.asarray(view_deg, float)
    time_s = np.clip(ahead_s, 0, FARTHEST_S)[..., None]
    odds = width * time_s / (time_s + 2 * TURN_S) * _TURN / (1 - _TURN)
    yaw_deg = view[..., :1] + _SIDE * 180 * odds / (1 + odds)
    tilt_deg = width * TILT_DEG * time_s / (time_s + TILT_S) * np.log(_TILT / (1 - _TILT))
    pitch_deg = (view[..., 1:] * LEVEL_S / (time_s + LEVEL_S) + tilt_deg).clip(-90, 90)
    views_deg = np.stack([yaw_deg, pitch_deg], -1)
    shares = view_shares(views_deg, tiles.columns, tiles.rows, tiles.fov_deg, tiles.projection, step_deg=_STEP_DEG)
    mean: Floats = shares.mean(-2, dtype=float)
    return mean
