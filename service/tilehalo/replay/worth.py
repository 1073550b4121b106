"""From a strategy's score for a tile to the share of the viewport that the tile can be expected to fill.

Every tile costs the same, but one near a pole covers less and is looked at less. A threshold on the expected share
is therefore a threshold on the score for each row of tiles: a ring gets a radius for each row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tilehalo.geometry.sphere import Floats

BINS = 40


@dataclass(frozen=True)
class Worth:
    rows: list[tuple[Floats, Floats]]
    """For each row of tiles, scores and their expected shares, both strictly rising."""

    @classmethod
    def fit(cls, score: Floats, seen: Floats, rows: int) -> Self:
        """Both are (segments, tiles)."""
        pairs = zip(np.hsplit(score, rows), np.hsplit(seen, rows), strict=True)
        return cls([_rising(scores.ravel(), shares.ravel()) for scores, shares in pairs])

    def of(self, score: Floats) -> Floats:
        parts = np.hsplit(score, len(self.rows))
        return np.hstack([np.interp(part, *row) for part, row in zip(parts, self.rows, strict=True)])

    def least_scores(self, worth: float) -> list[float]:
        """For each row, the score from which a tile is worth this much: -inf if always, and inf if never."""
        return [float(np.interp(worth, shares, scores, left=-np.inf, right=np.inf)) for scores, shares in self.rows]


def _rising(scores: Floats, shares: Floats) -> tuple[Floats, Floats]:
    edges = np.quantile(scores, np.linspace(0, 1, BINS + 1))
    _, bins, counts = np.unique(edges.searchsorted(scores), return_inverse=True, return_counts=True)
    means = np.bincount(bins, shares) / counts
    # Half way between the rising curves above and below the means. The slight slope keeps flat parts in order.
    rising = (np.maximum.accumulate(means) + np.minimum.accumulate(means[::-1])[::-1]) / 2
    return np.bincount(bins, scores) / counts, rising + 1e-9 * np.arange(len(means))
