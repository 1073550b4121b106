import numpy as np

from tilehalo.inference.halo import tile_halos
from tilehalo.inference.tile_calibration import TileCalibrator
from tilehalo.store.tile_calibration import TileCalibration, neutral_tiles


def halo(chances, coverage):
    _, order, count = tile_halos(
        np.float32([chances]), np.array([5]), np.array([coverage]), TileCalibrator(TileCalibration(**neutral_tiles()))
    )
    return order[0, : count[0]].tolist()


def test_halos_worked_by_hand():
    assert halo([0.1, 0.8, 0.5, 0.6], 0.5) == [1]
    assert halo([0.1, 0.8, 0.5, 0.6], 0.9) == [1, 3, 2]
    assert halo([0.1, 0.8, 0.5, 0.6], 0.99) == [1, 3, 2, 0]


def test_a_tile_that_is_all_but_certain_is_never_dropped():
    assert halo([1, 1, 0.95, 1, 0], 0.5) == [0, 1, 3, 2]
