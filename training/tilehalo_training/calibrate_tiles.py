"""Fitting the part of the calibration that is about tiles."""

from typing import Any

import numpy as np
from sklearn.isotonic import IsotonicRegression

from tilehalo.geometry.tiles import segments
from tilehalo.geometry.visibility import Grid
from tilehalo.inference.tile_calibration import CHANCE_LEVELS
from tilehalo.store.tile_calibration import CHANCE_KNOTS, SEGMENT_STEPS
from tilehalo.timing import FUTURE, STEP_S
from tilehalo_training.evaluation.tiles import raw_chances, seen_tiles
from tilehalo_training.evaluation.trial import Trial

TILE_GRIDS = (Grid(12, 6, 100, 90), Grid(8, 4, 110, 110), Grid(20, 10, 80, 60))
TILE_WINDOWS = 2_000


def _tile_chances(trial: Trial) -> list[list[float]]:
    """An isotonic curve for each length of segment, pooled over grids so that it carries to others."""
    rows = np.arange(min(TILE_WINDOWS, len(trial.length)))
    counts, hits = np.zeros((2, len(SEGMENT_STEPS), CHANCE_LEVELS))
    each_step = segments(STEP_S, 0)
    for grid in TILE_GRIDS:
        seen = seen_tiles(trial, rows, grid, each_step)
        level = np.rint(raw_chances(trial, rows, grid, each_step).reshape(seen.shape).clip(0, 1) * (CHANCE_LEVELS - 1))
        for i, steps in enumerate(SEGMENT_STEPS):
            shape = (len(rows), FUTURE // steps, steps, -1)
            best = level[:, : FUTURE // steps * steps].reshape(shape).max(2).astype(np.intp).ravel()
            hit = seen[:, : FUTURE // steps * steps].reshape(shape).any(2).ravel()
            counts[i] += np.bincount(best, minlength=CHANCE_LEVELS) / len(best)
            hits[i] += np.bincount(best, hit, CHANCE_LEVELS) / len(best)
    levels, curves = np.linspace(0, 1, CHANCE_LEVELS), []
    for count, hit in zip(counts, hits, strict=True):
        met = count > 0
        curve = IsotonicRegression(out_of_bounds="clip").fit(levels[met], hit[met] / count[met], count[met])
        # A slight slope keeps tiles in their order where the curve is flat.
        curves.append((0.99 * curve.predict(CHANCE_KNOTS) + 0.01 * CHANCE_KNOTS).round(4).tolist())
    return curves


def calibrate_tiles(trial: Trial) -> dict[str, Any]:
    """The fields of a `TileCalibration`."""
    return {"tile_chances": _tile_chances(trial)}
