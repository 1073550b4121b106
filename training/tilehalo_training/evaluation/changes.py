"""How two models' scores on the same viewings differ, and how sure that is."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilehalo.geometry.sphere import Floats
from tilehalo_training.evaluation.scores import COVERAGE, Scores

ALLOWANCES = {"error": 0.01, "coverage": 0.02, "halo": 0.03, "shares": 0.02, "tiles": 0.02}
"""How much worse a measure may be: coverage by its distance from the target, the others as a share of the old loss."""
WITH_AUDIENCE = " with the audience"
RESAMPLES = 2000
INTERVAL = (0.025, 0.975)


@dataclass(frozen=True)
class Change:
    """One measure of two models. A positive change is for the worse."""

    measure: str
    old: float
    new: float
    estimate: float
    resampled: Floats
    """The change in each resampling of the viewings."""

    @property
    def allowance(self) -> float:
        return ALLOWANCES[self.measure]

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.resampled, INTERVAL).tolist()
        return low, high

    def written(self, change: float) -> str:
        return f"{change:+.3f}" if self.measure == "coverage" else f"{change:+.2%}"

    def __str__(self) -> str:
        low, high = map(self.written, self.interval)
        return f"{self.new:.4g} against {self.old:.4g}, {self.written(self.estimate)} (95% interval {low} to {high})"


def changes(new: Mapping[bool, Scores], old: Mapping[bool, Scores]) -> dict[str, Change]:
    """A paired bootstrap. It draws whole viewings, since the windows of one are much alike."""
    count = len(new[False].windows)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), draws])  # the first row is the viewings as they are
    found = {}
    for watched in new:
        for measure in ALLOWANCES:
            after, before = (weights @ s.sums[measure] / (weights @ s.windows) for s in (new[watched], old[watched]))
            if measure == "coverage":
                change = abs(after - COVERAGE) - abs(before - COVERAGE)
            else:
                change = (after - before) / np.maximum(before, 1e-9)
            found[measure + WITH_AUDIENCE * watched] = Change(measure, before[0], after[0], change[0], change[1:])
    return found
