from types import SimpleNamespace

import numpy as np
import pytest

from tests.mixtures import draw, raw_mixture
from tilehalo.inference.tile_calibration import TileCalibrator
from tilehalo.store.tile_calibration import TileCalibration, neutral_tiles
from tilehalo_training.calibrate_tiles import calibrate_tiles
from tilehalo_training.evaluation.tiles import TileOutcome

WINDOWS = 600
TOO_SURE = 0.4


def trial(calibration):
    """A model whose log scales are all `TOO_SURE` too low."""
    poses = np.random.default_rng(1).uniform(-1, 1, (WINDOWS, 2)) * (180, 20)
    scales = np.array([(25, 10)])
    future = poses + draw((0, 0), [1], [(0, 0)], scales, WINDOWS)
    mixture = np.tile(raw_mixture([1], [(0, 0)], scales * np.exp(-TOO_SURE)), (WINDOWS, 25, 1))
    return SimpleNamespace(
        model=SimpleNamespace(calibrator=SimpleNamespace(tiles=TileCalibrator(TileCalibration(**calibration)))),
        forecast=SimpleNamespace(pose_deg=poses, mixture=mixture, widening=np.zeros(WINDOWS)),
        future_deg=future[:, None].repeat(25, 1),
        length=np.ones(WINDOWS),
        coverage=0.9,
    )


def test_calibration_mends_a_model_that_is_too_sure_and_the_figures_show_it():
    fitted = calibrate_tiles(trial(neutral_tiles()))
    assert fitted["share_widening"] == pytest.approx([TOO_SURE] * 25, abs=0.11)
    before, after = (TileOutcome.of(trial(calibration)).figures() for calibration in (neutral_tiles(), fitted))
    assert after["share_calibration"] < 0.05 < before["share_calibration"]
    assert after["tile_calibration"] < 0.015 < before["tile_calibration"]
    assert after["share_loss"] < before["share_loss"]
    assert after["tile_loss"] < before["tile_loss"]
    assert after["tile_halo_recall"] == pytest.approx(0.9, abs=0.03)
