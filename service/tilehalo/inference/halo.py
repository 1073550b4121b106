"""From a forecast's mixtures to each segment's tile probabilities, and the halo of tiles to fetch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.geometry.tiles import Span
from tilehalo.geometry.visibility import TABLES, Grid
from tilehalo.inference.model import Forecast
from tilehalo.inference.tile_calibration import CHANCE_LEVELS, TileCalibrator
from tilehalo.timing import FUTURE

CERTAIN = 0.9
"""A tile this likely is fetched even where the others would already reach the coverage."""
_TILE_BITS = 11


class TileHalos(NamedTuple):
    """One row for each segment of each request, in order."""

    probability: Floats
    order: Ints
    """Tile numbers, likeliest first."""
    size: Ints
    """How many of them make the halo."""


def best_chances(forecast: Forecast, rows: Ints, grid: Grid, spans: Sequence[Sequence[Span]]) -> Floats:
    """(segments, tiles): each tile's chance at the segment's step where it is likeliest.

    A viewer's steps are so alike that this is close to the chance of being seen at all, and
    calibration adds the rest. Treating the steps as independent would be far too high.
    """
    chances = TABLES[grid].chances(forecast.pose_deg[rows], forecast.mixture[rows], forecast.widening[rows])
    first = np.array([FUTURE * i + span.first for i, own in enumerate(spans) for span in own])
    last = np.array([FUTURE * i + span.last - 1 for i, own in enumerate(spans) for span in own])
    # Shorter segments repeat their last step. Sorting by length would only pay for very mixed batches.
    steps = np.minimum(first + np.arange((last - first).max() + 1)[:, None], last)
    best: Floats = chances.reshape(-1, grid.columns, grid.rows).take(steps, axis=0).max(0)
    return best.transpose(0, 2, 1).reshape(len(first), -1)


def tile_halos(best: Floats, steps: Ints, coverage: Floats, calibrator: TileCalibrator) -> TileHalos:
    """Calibrate `best_chances` for segments of `steps` steps, and choose the tiles that hold `coverage`."""
    top = CHANCE_LEVELS - 1
    level = np.minimum(best * top + 0.5, top).astype(np.int32)
    curve = (steps * CHANCE_LEVELS).astype(np.int32)[:, None]
    # One sort of packed integers ranks the tiles, and breaks ties the same way every time.
    ranked = ((top - level) << _TILE_BITS) | np.arange(best.shape[1], dtype=np.int32)
    ranked.sort()
    falling = calibrator.tile_chances.take(curve + top - (ranked >> _TILE_BITS))
    held = falling.cumsum(1)
    # A tile is in when half of it fits, so that the halo is over as often as it is under.
    wanted = (held - 0.5 * falling < coverage.astype(np.float32)[:, None] * held[:, -1:]) | (falling >= CERTAIN)
    count = np.maximum(wanted.sum(1), 1)
    return TileHalos(calibrator.tile_chances.take(curve + level), ranked & ((1 << _TILE_BITS) - 1), count)
