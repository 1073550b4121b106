"""From the raw chances of a segment's tiles to their probabilities, and the halo of tiles to fetch."""

from typing import NamedTuple

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.inference.tile_calibration import CHANCE_LEVELS, TileCalibrator

CERTAIN_PER_MILLE = 900
"""A tile this likely is fetched even where the others would already reach the coverage."""
_TILE_BITS = 11


class TileHalos(NamedTuple):
    """One row for each segment of each request, in order."""

    probability: Floats
    order: Ints
    """Tile numbers, likeliest first."""
    size: Ints
    """How many of them make the halo."""


def tile_halos(best: Floats, steps: Ints, coverage: Floats, calibrator: TileCalibrator) -> TileHalos:
    """Calibrate `best_chances` for segments of `steps` steps, and choose the tiles that hold `coverage`."""
    top = CHANCE_LEVELS - 1
    level = np.minimum(best * top + 0.5, top).astype(np.int32)
    curve = (steps * CHANCE_LEVELS).astype(np.int32)[:, None]
    # One sort of packed integers ranks the tiles, and breaks ties the same way every time.
    ranked = ((top - level) << _TILE_BITS) | np.arange(best.shape[1], dtype=np.int32)
    ranked.sort()
    falling = calibrator.per_mille.take(curve + top - (ranked >> _TILE_BITS))
    held = falling.cumsum(1, dtype=np.int32)  # far quicker in integers
    needed = (coverage[:, None] * held[:, -1:]).astype(np.int32)
    # A tile is in when half of it fits, so that the halo is over as often as it is under.
    count = np.maximum(((held - (falling >> 1) <= needed) | (falling >= CERTAIN_PER_MILLE)).sum(1), 1)
    return TileHalos(calibrator.tile_chances.take(curve + level), ranked & ((1 << _TILE_BITS) - 1), count)
