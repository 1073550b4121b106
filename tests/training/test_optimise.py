from dataclasses import replace

import numpy as np

from tilehalo_training.data.windows import Windows
from tilehalo_training.model.network import Network
from tilehalo_training.optimise import optimise, tensors
from tilehalo_training.presets import SMOKE

PLAIN = replace(SMOKE, audience_share=0)


def test_descent_lowers_the_loss(viewers, tmp_path):
    network, windows = Network(PLAIN), Windows(viewers)
    batch = tensors(windows.draw(np.random.default_rng(1), 512))
    before = np.mean(network.loss(batch, None)[0])
    optimise(network, replace(PLAIN, steps=60), windows, windows, 0, tmp_path / "checkpoint")
    assert np.mean(network.loss(batch, None)[0]) < before - 0.1


def test_it_stops_early_when_validation_stalls(viewers, tmp_path):
    windows, frozen = Windows(viewers), replace(PLAIN, learning_rate=0.0, checks=20, patience=2)
    run = optimise(Network(PLAIN), frozen, windows, windows, 0, tmp_path / "checkpoint")
    assert (run.best_step, run.step) == (10, 30)
