"""A trial's tiles, beside those that were seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.projections import Layout
from tilehalo.geometry.sphere import Floats
from tilehalo.geometry.tiles import Span, in_view, segments, view_shares
from tilehalo.geometry.visibility import Measure, View
from tilehalo.inference.halo import tile_halos
from tilehalo.inference.outlook import Ask, Outlook, outlooks
from tilehalo_training.evaluation.trial import Trial

TRUTH_STEP_DEG = 2.0
"""How finely what was seen is worked out. Its error, under 0.01 of the viewport, averages away."""
SHARE_SIZES = 10
"""Shares are binned by halves, from the largest down."""


class Grid(NamedTuple):
    """Equirectangular tiles and a viewport."""

    columns: int
    rows: int
    width_deg: int
    height_deg: int

    def outlooks(self, trial: Trial, rows: range, measure: Measure, spans: Sequence[Span]) -> Iterator[Outlook]:
        view = View(measure, Layout(self.columns, self.rows), self.width_deg, self.height_deg)
        return outlooks(trial.forecast, [Ask(view, row, spans) for row in rows])

    def chances(self, trial: Trial, rows: range, spans: Sequence[Span], probed: NDArray[np.bool_]) -> Floats:
        """(rows * segments, tiles), before calibration."""
        return np.concatenate([outlook.best_chances(probed) for outlook in self.outlooks(trial, rows, "touch", spans)])

    def shares(self, trial: Trial, rows: range, spans: Sequence[Span], widening: Floats) -> Floats:
        """(rows * segments, tiles)"""
        return np.concatenate([outlook.shares(widening) for outlook in self.outlooks(trial, rows, "share", spans)])

    def seen(self, trial: Trial, rows: range) -> NDArray[np.bool_]:
        """(rows, FUTURE, tiles)"""
        return in_view(trial.future_deg[rows], self.columns, self.rows, self[2:], step_deg=TRUTH_STEP_DEG)

    def seen_shares(self, trial: Trial, rows: range) -> Floats:
        """(rows, FUTURE, tiles)"""
        return view_shares(trial.future_deg[rows], self.columns, self.rows, self[2:], step_deg=TRUTH_STEP_DEG)


GRID = Grid(12, 6, 100, 90)
SPANS = segments(1.0, 0.0)


def by_segment(by_step: NDArray[np.generic], spans: Sequence[Span]) -> Floats:
    """(rows * segments, tiles): the means of (rows, FUTURE, tiles)."""
    means = [by_step[:, span.first : span.last].mean(1, np.float32) for span in spans]
    return np.stack(means, 1).reshape(-1, by_step.shape[-1])


@dataclass
class TileOutcome:
    """Each (windows * segments, tiles), for `GRID` and `SPANS`."""

    probability: Floats
    fetched: NDArray[np.bool_]
    seen: NDArray[np.bool_]
    share: Floats
    seen_share: Floats

    @classmethod
    def of(cls, trial: Trial) -> Self:
        rows, calibrator = range(len(trial.length)), trial.model.calibrator.tiles
        steps = np.tile([span.last - span.first for span in SPANS], len(rows))
        coverage = np.full(len(steps), trial.coverage, np.float32)
        best = GRID.chances(trial, rows, SPANS, calibrator.probed)
        probability, order, count = tile_halos(best, steps, coverage, calibrator)
        fetched = np.zeros(probability.shape, bool)
        np.put_along_axis(fetched, order, np.arange(order.shape[1]) < count[:, None], 1)
        seen = by_segment(GRID.seen(trial, rows), SPANS) > 0
        share = GRID.shares(trial, rows, SPANS, calibrator.share_widening)
        return cls(probability, fetched, seen, share, by_segment(GRID.seen_shares(trial, rows), SPANS))

    def figures(self) -> dict[str, float]:
        """The losses are squared errors, which the true expectations minimise: for a tile, and for a segment."""
        tenth = np.minimum(self.probability * 10, 9).astype(int)
        size = np.searchsorted(self.share.max() * 0.5 ** np.arange(SHARE_SIZES - 1, 0, -1), self.share)
        return {
            "tile_loss": float(np.square(self.probability - self.seen).mean()),
            "tile_calibration": _gap(tenth, self.probability - self.seen) / tenth.size,
            "tile_halo_recall": float(self.fetched[self.seen].mean()),
            "tile_halo_share": float(self.fetched.mean()),
            "share_loss": float(np.square(self.share - self.seen_share).sum(1).mean()),
            "share_calibration": _gap(size, self.share - self.seen_share) / len(size),
        }


def _gap(bins: NDArray[np.integer], errors: Floats) -> float:
    """What was promised and did not come, or came unpromised, summed over the bins."""
    return float(abs(np.bincount(bins.ravel(), errors.ravel())).sum())
