"""What a forecast expects of each tile in each segment: its share of the viewport, and its chance of being seen."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tilehalo.geometry.lattice import Mixtures
from tilehalo.geometry.sphere import Floats
from tilehalo.geometry.tiles import Span
from tilehalo.geometry.visibility import TABLES, View, lattice_of
from tilehalo.inference.model import Forecast

STRIDE = 4
"""A segment's chances are taken at its ends, and at steps this far apart between them."""
_STEPS_AT_ONCE = 600
_TILES_AT_ONCE = 1 << 15


class Ask(NamedTuple):
    """The segments wanted from one row of a forecast."""

    view: View
    row: int
    spans: Sequence[Span]


class Outlook:
    """For asks of one measure and layout. Its arrays have a row for each segment of each ask, in order."""

    def __init__(self, forecast: Forecast, asks: Sequence[Ask]) -> None:
        self.asks, self._forecast = asks, forecast
        self._lattice = lattice_of(*asks[0].view[:2])
        numbers = [number for _, row, spans in asks for span in spans for number in (row, span.first, span.last)]
        self.rows, self._first, self._last = np.array(numbers).reshape(-1, 3).T
        self.steps = self._last - self._first

    def shares(self, widening: Floats) -> Floats:
        """(segments, tiles), with each step's log scales raised by `widening`, (FUTURE,)."""
        forecast, rows, last = self._forecast, self.rows[:, None], self._last[:, None]
        steps = self._first[:, None] + np.arange(self.steps.max())
        parts = (steps < last) / self.steps[:, None]  # shorter segments are padded with steps that count for nothing
        steps = np.minimum(steps, last - 1)
        wider = forecast.widening[rows] + widening[steps]
        pose_deg = forecast.pose_deg[self.rows]
        return self._expect(Mixtures(forecast.mixture[rows, steps], pose_deg, wider[..., None], parts[..., None]), 1)

    def best_chances(self) -> Floats:
        """(segments, tiles): each tile's chance at the segment's step where it is likeliest.

        A viewer's steps are so alike that this is close to the chance of being seen at all, and
        calibration adds the rest. Treating the steps as independent would be far too high.
        """
        forecast, strides = self._forecast, np.arange(0, self.steps.max() + STRIDE - 1, STRIDE)
        steps = np.minimum(self._first[:, None] + strides, self._last[:, None] - 1).ravel()
        rows = self.rows.repeat(len(strides))
        mixtures = Mixtures(
            forecast.mixture[rows, steps, None], forecast.pose_deg[rows], forecast.widening[rows, None, None]
        )
        best: Floats = self._expect(mixtures, len(strides)).reshape(len(self.rows), len(strides), -1).max(1)
        return best

    def _expect(self, mixtures: Mixtures, per_segment: int) -> Floats:
        runs = groupby(self.asks, lambda ask: ask.view)
        tables = ((TABLES[view], per_segment * sum(len(ask.spans) for ask in run)) for view, run in runs)
        return self._lattice.expect(mixtures, tables)


def outlooks(forecast: Forecast, asks: Sequence[Ask]) -> Iterator[Outlook]:
    """For asks of one measure and layout, in parts that are small enough to stay in the processor's cache."""
    tiles = asks[0].view.layout.tiles
    first = steps = segments = 0
    for last, (_, _, spans) in enumerate(asks, 1):
        steps += spans[-1].last - spans[0].first
        segments += len(spans)
        if steps >= _STEPS_AT_ONCE or segments * tiles >= _TILES_AT_ONCE or last == len(asks):
            yield Outlook(forecast, asks[first:last])
            first, steps, segments = last, 0, 0
