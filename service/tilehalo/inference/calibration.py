"""What turns the graphs' raw outputs into promises: the confidence, the halo and the tile probabilities."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tilehalo.sphere import Floats, Ints
from tilehalo.timing import FUTURE, PAST

COVERAGES = np.array([0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.99])
HISTORY_GROUPS = np.array([1, 2, 3, 5, 9, 16, PAST])
"""The least length of history in each group."""
AUDIENCE_GROUPS = np.array([0, 1, 3, 10])
PACE_STEP = 4
"""The model's own expected error a second ahead stands for the viewer's pace."""
GROUPS = {"history": len(HISTORY_GROUPS), "audience": len(AUDIENCE_GROUPS), "pace": 3, "doubt": 2}
"""The ways in which windows are grouped. The halo is calibrated within each group of each."""
MAX_WIDENING = float(np.log(3))
"""At no confidence, tan(halo / 2) and the mixture's scales are at least three times as large."""
SEGMENT_STEPS = np.array([1, 2, 3, 5, 10, FUTURE])
CHANCE_KNOTS = np.linspace(0, 1, 21) ** 1.5
CHANCE_LEVELS = 1024


class Calibration(BaseModel):
    """The manifest's part: plain numbers, fitted on held-out traces."""

    model_config = ConfigDict(allow_inf_nan=False)

    rate_limit: list[float]
    """By history group: the summed rate at which confidence is 0.5."""
    rate_scale: list[Annotated[float, Field(gt=0)]]
    pace_edges: list[float]
    doubt_edge: float
    """The confidence below which lies the least confident tenth of real windows."""
    quantiles: dict[str, list[list[list[float]]]]
    """By grouping, (groups, COVERAGES, FUTURE). A window's quantile of the standardised error is their sum."""
    variance_scale: list[Annotated[float, Field(gt=0)]]
    tile_chances: list[list[Annotated[float, Field(ge=0, le=1)]]]
    """(SEGMENT_STEPS, CHANCE_KNOTS): how often a tile is seen in a segment, given its best step's chance."""

    @model_validator(mode="after")
    def _has_the_shapes(self) -> Self:
        shapes: list[tuple[Any, tuple[int, ...]]] = [
            (self.rate_limit, HISTORY_GROUPS.shape),
            (self.rate_scale, HISTORY_GROUPS.shape),
            (self.pace_edges, (GROUPS["pace"] - 1,)),
            (self.variance_scale, (FUTURE,)),
            (self.tile_chances, (len(SEGMENT_STEPS), len(CHANCE_KNOTS))),
            *((self.quantiles.get(name), (count, len(COVERAGES), FUTURE)) for name, count in GROUPS.items()),
        ]
        if any(np.shape(table) != shape for table, shape in shapes):
            raise ValueError("a table has the wrong shape")
        return self

    @classmethod
    def neutral(cls) -> Self:
        """Where a fit of the calibration starts."""
        return cls(
            rate_limit=[0.0] * len(HISTORY_GROUPS),
            rate_scale=[1.0] * len(HISTORY_GROUPS),
            pace_edges=[0.0, 0.0],
            doubt_edge=0.0,
            quantiles={name: np.zeros((count, len(COVERAGES), FUTURE)).tolist() for name, count in GROUPS.items()},
            variance_scale=[1.0] * FUTURE,
            tile_chances=[CHANCE_KNOTS.tolist()] * len(SEGMENT_STEPS),
        )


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

        summed = np.zeros((len(COVERAGES), FUTURE), np.float32)
        for name in GROUPS:
            summed = summed[..., None, :, :] + np.array(calibration.quantiles[name], np.float32)
        summed = np.maximum.accumulate(summed, axis=-2)  # asking for more never gives a smaller halo
        rise = np.diff(summed, axis=-2) / np.diff(COVERAGES).astype(np.float32)[:, None]
        # A straight line for each stretch between two coverages.
        self._lines = np.stack([summed[..., :-1, :] - rise * COVERAGES[:-1, None].astype(np.float32), rise], -2)

        levels = np.linspace(0, 1, CHANCE_LEVELS)
        curves = np.array([np.interp(levels, CHANCE_KNOTS, np.maximum.accumulate(c)) for c in calibration.tile_chances])
        place = np.interp(np.log(np.arange(FUTURE + 1).clip(1)), np.log(SEGMENT_STEPS), np.arange(len(curves)))
        blend = np.maximum(1 - abs(place[:, None] - np.arange(len(curves))), 0)
        self.tile_chances = (blend @ curves).astype(np.float32).round(3)
        """(steps in a segment, CHANCE_LEVELS)"""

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
