"""Live error and halo coverage. A stream later tells us where its viewer really looked, so no labels are needed."""

from typing import NamedTuple

import numpy as np

from tilehalo.api import metrics
from tilehalo.geometry.sphere import Floats, distance_deg, resample
from tilehalo.inference.predictor import Answer
from tilehalo.timing import STEP_S

HORIZONS_S = np.array(metrics.HORIZONS_S, float)
STEPS = np.rint(HORIZONS_S / STEP_S).astype(int) - 1
ROUNDING_S = 1e-3
CHECKS_PER_TICK = 5
"""Fifty a second is plenty for a mean over minutes. Promised all at once, they would fall due in one batch."""


class Promise(NamedTuple):
    """A prediction that waits for the truth. Each array has a row for each horizon."""

    due_s: float
    times_s: Floats
    last_deg: Floats
    positions_deg: Floats
    halo_deg: Floats
    coverage: float


class Drift:
    """Samples predictions, at most one at a time from each stream."""

    def __init__(self, counts: metrics.Metrics) -> None:
        self._metrics = counts
        self.allowance = CHECKS_PER_TICK

    def renew(self) -> None:
        """Call it ten times a second."""
        self.allowance = CHECKS_PER_TICK

    def promise(self, answer: Answer, coverage: float) -> Promise:
        self.allowance -= 1
        positions_deg, halo_deg = answer.path()
        last = answer.kept.poses[-1].copy()  # a view would keep its whole batch alive
        times_s = last[0] + HORIZONS_S
        return Promise(times_s[-1] - ROUNDING_S, times_s, last[1:], positions_deg[STEPS], halo_deg[STEPS], coverage)

    def check(self, promise: Promise, kept: Floats) -> None:
        """`kept` is the stream's unbroken recent past. A horizon that fell in a gap, or before it, has no truth."""
        truth_deg = resample(kept[:, 0], kept[:, 1:], promise.times_s)
        error_deg, still_deg = distance_deg(truth_deg, promise.positions_deg), distance_deg(truth_deg, promise.last_deg)
        for i in np.flatnonzero(promise.times_s >= kept[0, 0] - ROUNDING_S):
            horizon = f"{metrics.HORIZONS_S[i]}s"
            self._metrics.add(metrics.LIVE_CHECKS, horizon)
            self._metrics.add(metrics.LIVE_ERROR, horizon, amount=error_deg[i])
            self._metrics.add(metrics.LIVE_STILL_ERROR, horizon, amount=still_deg[i])
            self._metrics.add(metrics.LIVE_HITS, horizon, amount=float(error_deg[i] <= promise.halo_deg[i]))
            self._metrics.add(metrics.LIVE_PROMISED, horizon, amount=promise.coverage)
