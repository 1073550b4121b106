"""The tiles' calibration, laid out for lookups on a batch."""

import numpy as np

from tilehalo.store.tile_calibration import CHANCE_KNOTS, SEGMENT_STEPS, TileCalibration
from tilehalo.timing import FUTURE

CHANCE_LEVELS = 1024


class TileCalibrator:
    def __init__(self, calibration: TileCalibration) -> None:
        levels = np.linspace(0, 1, CHANCE_LEVELS)
        curves = np.array([np.interp(levels, CHANCE_KNOTS, np.maximum.accumulate(c)) for c in calibration.tile_chances])
        place = np.interp(np.log(np.arange(FUTURE + 1).clip(1)), np.log(SEGMENT_STEPS), np.arange(len(curves)))
        blend = np.maximum(1 - abs(place[:, None] - np.arange(len(curves))), 0)
        self.tile_chances = (blend @ curves).astype(np.float32).round(3)
        """(steps in a segment, CHANCE_LEVELS)"""
        self.share_widening = np.array(calibration.share_widening, np.float32)
