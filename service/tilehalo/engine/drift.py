"""Live error and halo coverage. A stream later tells us where its viewer really looked, so no labels are needed."""

import numpy as np

from tilehalo.engine.metrics import HORIZONS_S
from tilehalo.geometry.sphere import Floats, distance_deg, resample
from tilehalo.inference.predictor import Answer
from tilehalo.request.history import ROUNDING_S, to_poses
from tilehalo.timing import STEP_S

STEPS = [round(seconds / STEP_S) - 1 for seconds in HORIZONS_S]


class Promise:
    """A prediction that waits for the truth. `alone` is the same prediction, made without an audience."""

    def __init__(self, answer: Answer, alone: Answer, coverage: float, counters: Floats) -> None:
        positions_deg, halo_deg = answer.path()
        last = to_poses(answer.kept.poses)[-1]
        self._times_s, self._halo_deg = last[0] + HORIZONS_S, halo_deg[STEPS]
        self._guesses_deg = np.stack(np.broadcast_arrays(positions_deg[STEPS], last[1:], alone.path()[0][STEPS]))
        self._coverage, self._counters, self._scored = coverage, counters, 0

    def score(self, poses: Floats) -> bool:
        """Score the horizons that have come due, and say whether any remain. One that fell in a gap has no truth.

        `poses` is the stream's unbroken recent past: too short to wait for the last horizon, if messages are far apart.
        """
        if poses.item(-1, 0) + ROUNDING_S < self._times_s.item(self._scored):
            return True
        first = max(self._scored, int(self._times_s.searchsorted(poses[0, 0] - ROUNDING_S)))
        self._scored = int(self._times_s.searchsorted(poses[-1, 0] + ROUNDING_S, "right"))
        due = slice(first, self._scored)
        truth_deg = resample(poses[:, 0], poses[:, 1:], self._times_s[due])
        error_deg, still_deg, alone_deg = distance_deg(truth_deg, self._guesses_deg[:, due])
        measures = 1, error_deg, still_deg, alone_deg, error_deg <= self._halo_deg[due], self._coverage
        for counter, measure in zip(self._counters, measures, strict=True):  # in the order of metrics.DRIFT
            counter[due] += measure
        return self._scored < len(STEPS)
