"""What a forecast expects of each tile in each segment: its share of the viewport, and its chance of being seen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.lattice import Mixtures
from tilehalo.geometry.sphere import Floats
from tilehalo.geometry.tiles import Span
from tilehalo.geometry.visibility import TABLES, View, lattice_of
from tilehalo.inference.forecast import Forecast

_SEGMENTS_AT_ONCE = {"share": 40, "touch": 120}
_TILES_AT_ONCE = 1 << 15


class Ask(NamedTuple):
    """The segments wanted from one row of a forecast."""

    view: View
    row: int
    spans: Sequence[Span]


class Outlook:
    """For asks of one measure and layout, sorted by view. Arrays have a row for each segment of each ask."""

    def __init__(self, forecast: Forecast, asks: Sequence[Ask]) -> None:
        self.asks, self._forecast = asks, forecast
        self._lattice = lattice_of(*asks[0].view[:2])
        self.counts = np.array([len(ask.spans) for ask in asks])
        """How many segments each ask has."""
        self.rows = np.array([ask.row for ask in asks]).repeat(self.counts)
        self._first = np.array([span.first for ask in asks for span in ask.spans])
        self._last = np.array([span.last for ask in asks for span in ask.spans])
        self.steps = self._last - self._first

    def shares(self, widening: Floats) -> Floats:
        """(segments, tiles), with each step's log scales raised by `widening`, (FUTURE,)."""
        forecast, rows, last = self._forecast, self.rows[:, None], self._last[:, None]
        steps = self._first[:, None] + np.arange(self.steps.max())
        parts = (steps < last) / self.steps[:, None]  # shorter segments are padded with steps that count for nothing
        steps = np.minimum(steps, last - 1)
        wider = forecast.widening[rows] + widening[steps]
        mixtures = Mixtures(
            forecast.mixture[rows, steps], forecast.pose_deg[self.rows], wider[..., None], parts[..., None]
        )
        return self._expect(mixtures, range(1, len(rows) + 1))

    def best_chances(self, probed: NDArray[np.bool_]) -> Floats:
        """(segments, tiles): each tile's chance at the step where it is likeliest, among `probed[first, last]`.

        A viewer's steps are so alike that this is close to the chance of being seen at all, and
        calibration adds the rest. Treating the steps as independent would be far too high.
        """
        forecast = self._forecast
        segments, steps = probed[self._first, self._last].nonzero()
        rows, counts = self.rows[segments], np.bincount(segments)
        ends = counts.cumsum()
        raw, widening = forecast.mixture[rows, steps, None], forecast.widening[rows, None, None]
        chances = self._expect(Mixtures(raw, forecast.pose_deg[rows], widening), ends.tolist())
        own = ends - np.minimum(np.arange(1, counts.max() + 1)[:, None], counts)  # those with fewer repeat one
        best: Floats = chances.take(own, axis=0).max(0)
        return best

    def _expect(self, mixtures: Mixtures, ends: Sequence[int]) -> Floats:
        """`ends` says where each segment's mixtures end."""
        segments, last = 0, {}
        for view, _, spans in self.asks:
            segments += len(spans)
            last[view] = ends[segments - 1]
        return self._lattice.expect(mixtures, ((TABLES[view], end) for view, end in last.items()))


def outlooks(forecast: Forecast, asks: Sequence[Ask]) -> Iterator[Outlook]:
    """For asks of one measure and layout, in parts that are small enough to stay in the processor's cache."""
    asks = sorted(asks)
    measure, layout, *_ = asks[0].view
    most = min(_SEGMENTS_AT_ONCE[measure], _TILES_AT_ONCE // layout.tiles)
    first = segments = 0
    for last, ask in enumerate(asks, 1):
        segments += len(ask.spans)
        if segments >= most or last == len(asks):
            yield Outlook(forecast, asks[first:last])
            first, segments = last, 0
