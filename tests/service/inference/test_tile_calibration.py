import numpy as np
import pytest

from tilehalo.inference.tile_calibration import TileCalibrator, probed_steps
from tilehalo.store.tile_calibration import TileCalibration, neutral_tiles


@pytest.mark.parametrize(
    ("first", "last", "steps"),
    [(0, 5, [0, 4]), (3, 13, [3, 7, 11, 12]), (10, 15, [12]), (5, 15, [7, 12]), (24, 25, [24])],
)
def test_few_probes_worked_by_hand(first, last, steps):
    assert np.flatnonzero(probed_steps("few")[first, last]).tolist() == steps


def test_every_segment_has_a_probe():
    assert probed_steps("few").any(-1)[np.triu_indices(25, 1, 26)].all()


def test_a_calibration_of_the_first_release_probes_every_step_and_widens_nothing():
    calibrator = TileCalibrator(TileCalibration(tile_chances=neutral_tiles()["tile_chances"]))
    assert np.flatnonzero(calibrator.probed[10, 15]).tolist() == [10, 11, 12, 13, 14]
    assert not calibrator.share_widening.any()
