"""Fitting the part of the calibration that is about tiles."""

from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from sklearn.isotonic import IsotonicRegression

from tilehalo.geometry.tiles import segments
from tilehalo.inference.tile_calibration import CHANCE_LEVELS, probed_steps
from tilehalo.store.tile_calibration import CHANCE_KNOTS, SEGMENT_STEPS, Probes
from tilehalo.timing import FUTURE, STEP_S
from tilehalo_training.evaluation.tiles import GRID, SPANS, Grid, by_segment
from tilehalo_training.evaluation.trial import Trial

TILE_GRIDS = (GRID, Grid(8, 4, 110, 110), Grid(20, 10, 80, 60))
PROBES: Probes = "few"
TILE_WINDOWS = 2_000
WIDENINGS = np.linspace(-0.6, 0.6, 7)
"""Those that are tried. The score is smooth, so a spline finds the best between them."""
LEAST_SHARE = 1e-4
"""What a reply's rounding hides. It also keeps one surprise from deciding the fit."""


def _tile_chances(trial: Trial, rows: range) -> list[list[float]]:
    """An isotonic curve for each length of segment, pooled over grids so that it carries to others."""
    counts, hits = np.zeros((2, len(SEGMENT_STEPS), CHANCE_LEVELS))
    for grid in TILE_GRIDS:
        seen = grid.seen(trial, rows)
        for i, steps in enumerate(SEGMENT_STEPS.tolist()):
            spans = segments(steps * STEP_S, 0, FUTURE // steps)
            best = grid.chances(trial, rows, spans, probed_steps(PROBES))
            level = np.rint(best.clip(0, 1) * (CHANCE_LEVELS - 1)).astype(np.intp).ravel()
            counts[i] += np.bincount(level, minlength=CHANCE_LEVELS) / len(level)
            hits[i] += np.bincount(level, by_segment(seen, spans).ravel() > 0, CHANCE_LEVELS) / len(level)
    levels, curves = np.linspace(0, 1, CHANCE_LEVELS), []
    for count, hit in zip(counts, hits, strict=True):
        met = count > 0
        curve = IsotonicRegression(out_of_bounds="clip").fit(levels[met], hit[met] / count[met], count[met])
        # A slight slope keeps tiles in their order where the curve is flat.
        curves.append((0.99 * curve.predict(CHANCE_KNOTS) + 0.01 * CHANCE_KNOTS).round(4).tolist())
    return curves


def _share_widening(trial: Trial, rows: range) -> list[float]:
    """For each second, the widening under which the pixels that were seen are likeliest; a line between them."""
    seen = by_segment(GRID.seen_shares(trial, rows), SPANS)
    scores = []
    for widening in WIDENINGS:
        share = GRID.shares(trial, rows, SPANS, np.full(FUTURE, widening, np.float32))
        scores.append((seen * np.log(share + LEAST_SHARE)).sum(1).reshape(len(rows), -1).mean(0))
    finer = np.linspace(WIDENINGS[0], WIDENINGS[-1], 121)
    best = finer[CubicSpline(WIDENINGS, scores)(finer).argmax(0)]
    middles = [(span.first + span.last - 1) / 2 for span in SPANS]
    by_step: list[float] = np.interp(np.arange(FUTURE), middles, best).round(4).tolist()
    return by_step


def calibrate_tiles(trial: Trial) -> dict[str, Any]:
    """The fields of a `TileCalibration`, from windows spread over the whole trial."""
    rows = range(0, len(trial.length), -(-len(trial.length) // TILE_WINDOWS))
    return {
        "tile_chances": _tile_chances(trial, rows),
        "tile_probes": PROBES,
        "share_widening": _share_widening(trial, rows),
    }
