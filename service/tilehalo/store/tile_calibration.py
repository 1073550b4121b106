"""The part of a manifest's calibration that is about tiles."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tilehalo.timing import FUTURE

SEGMENT_STEPS = np.array([1, 2, 3, 5, 10, FUTURE])
CHANCE_KNOTS = np.linspace(0, 1, 21) ** 1.5

Probes = Literal["all", "few"]


class TileCalibration(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    tile_chances: list[list[Annotated[float, Field(ge=0, le=1)]]]
    """(SEGMENT_STEPS, CHANCE_KNOTS): how often a tile is seen in a segment, given its best step's chance."""
    tile_probes: Probes = "all"
    """The steps of a segment among which the best is found, for these curves."""
    share_widening: list[float] = Field(default_factory=lambda: [0.0] * FUTURE, min_length=FUTURE, max_length=FUTURE)
    """By step: added to the mixture's log scales for shares. Unlike a curve for each tile, it lets shares add up."""

    @model_validator(mode="after")
    def _has_the_tile_shapes(self) -> Self:
        if np.shape(self.tile_chances) != (len(SEGMENT_STEPS), len(CHANCE_KNOTS)):
            raise ValueError("a table has the wrong shape")
        return self


def neutral_tiles() -> dict[str, Any]:
    """The fields of a calibration that changes nothing."""
    return {"tile_chances": [CHANCE_KNOTS.tolist()] * len(SEGMENT_STEPS)}
