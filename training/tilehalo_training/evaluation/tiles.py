"""A trial's tiles, beside those that were seen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.geometry.tiles import Span, in_view, segments
from tilehalo.geometry.visibility import Grid
from tilehalo.inference.halo import TileHalos, best_chances, tile_halos
from tilehalo.inference.model import CHUNK
from tilehalo_training.evaluation.trial import Trial

GRID = Grid(12, 6, 100, 90)
SPANS = segments(1.0, 0.0)


def seen_tiles(trial: Trial, rows: Ints, grid: Grid, spans: tuple[Span, ...]) -> NDArray[np.bool_]:
    """(rows, segments, tiles): in view at some step of the segment."""
    seen = in_view(trial.future_deg[rows], grid.columns, grid.rows, grid[2:])
    return np.stack([seen[:, span.first : span.last].any(1) for span in spans], 1)


def raw_chances(trial: Trial, rows: Ints, grid: Grid, spans: tuple[Span, ...]) -> Floats:
    """(rows * segments, tiles), before calibration."""
    parts = np.array_split(rows, -(-len(rows) // CHUNK))
    return np.concatenate([best_chances(trial.forecast, part, grid, [spans] * len(part)) for part in parts])


def _halos(trial: Trial, rows: Ints, grid: Grid, spans: tuple[Span, ...]) -> TileHalos:
    steps = np.tile([span.last - span.first for span in spans], len(rows))
    coverage = np.full(len(steps), trial.coverage)
    return tile_halos(raw_chances(trial, rows, grid, spans), steps, coverage, trial.model.calibrator.tiles)


@dataclass
class TileOutcome:
    """Each (windows * segments, tiles), for `GRID` and `SPANS`."""

    probability: Floats
    fetched: NDArray[np.bool_]
    seen: NDArray[np.bool_]

    @classmethod
    def of(cls, trial: Trial) -> "TileOutcome":
        rows = np.arange(len(trial.length))
        probability, order, count = _halos(trial, rows, GRID, SPANS)
        fetched = np.zeros(probability.shape, bool)
        np.put_along_axis(fetched, order, np.arange(order.shape[1]) < count[:, None], 1)
        return cls(probability, fetched, seen_tiles(trial, rows, GRID, SPANS).reshape(fetched.shape))

    def figures(self) -> dict[str, float]:
        tenth = np.minimum(self.probability * 10, 9).astype(int).ravel()
        return {
            "tile_calibration": float(
                abs(np.bincount(tenth, (self.probability - self.seen).ravel())).sum() / tenth.size
            ),
            "tile_halo_recall": float(self.fetched[self.seen].mean()),
            "tile_halo_share": float(self.fetched.mean()),
        }
