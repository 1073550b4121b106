"""What turns the graphs' raw outputs into promises: the confidence, the halo and the tile probabilities."""

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.inference.tile_calibration import TileCalibrator
from tilehalo.store.calibration import AUDIENCE_GROUPS, COVERAGES, GROUPS, HISTORY_GROUPS, PACE_STEP, Calibration
from tilehalo.timing import FUTURE, PAST

MAX_WIDENING = float(np.log(3))
"""At no confidence, tan(halo / 2) and the mixture's scales are at least three times as large."""


_HISTORY_GROUP = HISTORY_GROUPS.searchsorted(np.arange(PAST + 1), "right") - 1


def history_group(length: Ints) -> Ints:
    return _HISTORY_GROUP.take(length)


class Calibrator:
    """A calibration, laid out for lookups on a batch."""

    def __init__(self, calibration: Calibration) -> None:
        self._limit = np.array(calibration.rate_limit, np.float32)[_HISTORY_GROUP]
        self._slope = 0.5 / np.array(calibration.rate_scale, np.float32)[_HISTORY_GROUP]
        self._pace_edges, self._doubt_edge = np.array(calibration.pace_edges, np.float32), calibration.doubt_edge
        self.variance_scale = np.array(calibration.variance_scale, np.float32)
        self.tiles = TileCalibrator(calibration)

        summed = np.zeros((len(COVERAGES), FUTURE), np.float32)
        for name in GROUPS:
            summed = summed[..., None, :, :] + np.array(calibration.quantiles[name], np.float32)
        summed = np.maximum.accumulate(summed, axis=-2)  # asking for more never gives a smaller halo
        rise = np.diff(summed, axis=-2) / np.diff(COVERAGES).astype(np.float32)[:, None]
        # A straight line for each stretch between two coverages.
        self._lines = np.stack([summed[..., :-1, :] - rise * COVERAGES[:-1, None].astype(np.float32), rise], -2)

    def confidence(self, rate: Floats, length: Ints) -> Floats:
        """A logistic curve in the summed rate, written with tanh, which cannot overflow."""
        margin = self._limit.take(length) - rate[:, 0] - rate[:, 1]
        confidence: Floats = np.tanh(margin * self._slope.take(length)) * 0.5 + 0.5
        return confidence

    def widening(self, confidence: Floats, centre: Floats) -> Floats:
        """What is added to the log of a spread: nothing while the motion is familiar.

        A stuck or coarse tracker passes for a still viewer, so a small spread is first raised to a middling one.
        """
        doubt = np.maximum(1 - 2 * confidence, 0)
        extra: Floats = doubt * doubt * (MAX_WIDENING + np.maximum(self._pace_edges[0] - centre[:, PACE_STEP], 0))
        return extra

    def groups(self, length: Ints, audience: Ints, centre: Floats, confidence: Floats) -> tuple[Ints, ...]:
        """Each window's group, in the order of `GROUPS`."""
        return (
            history_group(length),
            AUDIENCE_GROUPS[1:].searchsorted(audience, "right"),
            self._pace_edges.searchsorted(centre[:, PACE_STEP]),
            (confidence < self._doubt_edge).view(np.int8),
        )

    def halo_deg(self, groups: tuple[Ints, ...], centre: Floats, spread: Floats, coverage: Floats) -> Floats:
        """`centre` and `spread` describe log tan(error / 2), so any quantile maps to a radius under 180°."""
        lines = self._lines[(*groups, COVERAGES[1:-1].searchsorted(coverage))]
        quantile = lines[:, 0] + lines[:, 1] * coverage[:, None]
        halo_deg: Floats = np.arctan(np.exp(np.minimum(centre + spread * quantile, 20))) * (360 / np.pi)
        return halo_deg
