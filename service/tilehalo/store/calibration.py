"""The calibration as a manifest holds it."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from tilehalo.store.tile_calibration import TileCalibration, neutral_tiles
from tilehalo.timing import FUTURE, PAST

COVERAGES = np.array([0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.99])
HISTORY_GROUPS = np.array([1, 2, 3, 5, 9, 16, PAST])
"""The least length of history in each group."""
AUDIENCE_GROUPS = np.array([0, 1, 3, 10])
PACE_STEP = 4
"""The model's own expected error a second ahead stands for the viewer's pace."""
GROUPS = {"history": len(HISTORY_GROUPS), "audience": len(AUDIENCE_GROUPS), "pace": 3, "doubt": 2}
"""The ways in which windows are grouped. The halo is calibrated within each group of each."""


class Calibration(TileCalibration):
    """The manifest's part: plain numbers, fitted on held-out traces."""

    rate_limit: list[float]
    """By history group: the summed rate at which confidence is 0.5."""
    rate_scale: list[Annotated[float, Field(gt=0)]]
    pace_edges: list[float]
    doubt_edge: float
    """The confidence below which lies the least confident tenth of real windows."""
    quantiles: dict[str, list[list[list[float]]]]
    """By grouping, (groups, COVERAGES, FUTURE). A window's quantile of the standardised error is their sum."""
    variance_scale: list[Annotated[float, Field(gt=0)]]

    @model_validator(mode="after")
    def _has_the_shapes(self) -> Self:
        shapes: list[tuple[Any, tuple[int, ...]]] = [
            (self.rate_limit, HISTORY_GROUPS.shape),
            (self.rate_scale, HISTORY_GROUPS.shape),
            (self.pace_edges, (GROUPS["pace"] - 1,)),
            (self.variance_scale, (FUTURE,)),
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
            **neutral_tiles(),
        )
