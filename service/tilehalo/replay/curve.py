"""The trade between the tiles fetched in high quality and the viewport left in low quality."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tilehalo.geometry.sphere import Floats


@dataclass(frozen=True)
class Curve:
    """One point for each threshold on the tiles' worth. Between two points, a player mixes the two thresholds."""

    fetched: Floats
    """The share of the tiles fetched in high quality, rising from 0 to 1."""
    low: Floats
    """The share of the viewport seen in low quality, falling from 1 to 0."""
    threshold: Floats

    @classmethod
    def sweep(cls, worth: Floats, seen: Floats) -> Self:
        """Both are (segments, tiles). Tiles of equal worth are fetched together, so their order earns nothing."""
        order = np.argsort(-worth, axis=None)
        ranked = worth.ravel()[order]
        caught = seen.ravel()[order].cumsum(dtype=float)
        ends = np.flatnonzero(np.r_[ranked[1:] != ranked[:-1], True])
        return cls(np.r_[0, (ends + 1) / worth.size], np.r_[1, 1 - caught[ends] / caught[-1]], ranked[np.r_[0, ends]])

    def low_at(self, fetched: float) -> float:
        return float(np.interp(fetched, self.fetched, self.low))

    def threshold_at(self, fetched: float) -> float:
        return float(self.threshold[np.searchsorted(self.fetched, fetched)])

    def fetched_for(self, low: float) -> float:
        """The least that leaves no more than `low`."""
        reached = max(int(np.argmax(self.low <= low)), 1)
        pair = [reached, reached - 1]
        return float(np.interp(low, self.low[pair], self.fetched[pair]))
