"""The tiles' calibration, laid out for lookups on a batch."""

import numpy as np
from numpy.typing import NDArray

from tilehalo.store.tile_calibration import CHANCE_KNOTS, SEGMENT_STEPS, Probes, TileCalibration
from tilehalo.timing import FUTURE, STEP_S

CHANCE_LEVELS = 1024
SECOND = round(1 / STEP_S)


def probed_steps(probes: Probes) -> NDArray[np.bool_]:
    """[first, last, step]: whether a segment of the steps `first:last` has its chances taken at this one.

    A few steps do as well as all. In the next second the forecast is sharp and can sweep, so both ends count. Later it
    changes slowly, and the middle of each second stands for it.
    """
    first, last, step = np.ogrid[:FUTURE, : FUTURE + 1, :FUTURE]
    inside: NDArray[np.bool_] = (first <= step) & (step < last)
    if probes == "few":
        ends = ((step - first) % (SECOND - 1) == 0) | (step == last - 1)
        middles = (step - first) % SECOND == np.minimum(last - first, SECOND) // 2
        inside &= np.where(first < SECOND, ends, middles)
    return inside


class TileCalibrator:
    def __init__(self, calibration: TileCalibration) -> None:
        levels = np.linspace(0, 1, CHANCE_LEVELS)
        curves = np.array([np.interp(levels, CHANCE_KNOTS, np.maximum.accumulate(c)) for c in calibration.tile_chances])
        place = np.interp(np.log(np.arange(FUTURE + 1).clip(1)), np.log(SEGMENT_STEPS), np.arange(len(curves)))
        blend = np.maximum(1 - abs(place[:, None] - np.arange(len(curves))), 0)
        self.tile_chances = (blend @ curves).astype(np.float32).round(3)
        """(steps in a segment, CHANCE_LEVELS)"""
        self.per_mille = np.rint(1000 * self.tile_chances).astype(np.int32)
        self.probed = probed_steps(calibration.tile_probes)
        self.share_widening = np.array(calibration.share_widening, np.float32)
