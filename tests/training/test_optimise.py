from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from tilehalo_training.data.windows import Windows
from tilehalo_training.model.network import Network
from tilehalo_training.model.thesis import ThesisNetwork
from tilehalo_training.optimise import _cycle, optimise, tensors
from tilehalo_training.presets import SMOKE, THESIS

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


def test_large_marginals_are_trained_in_one_step_of_a_cycle(viewers):
    sizes = {"encoder_units": 2, "decoder_units": 4, "latent_size": 4, "marginal_components": 13}
    network, optimiser = ThesisNetwork(replace(THESIS, **sizes)), keras.optimizers.SGD(1.0)
    optimiser.build(network.trainable_variables)
    batch, moved = tensors(Windows(viewers).draw(np.random.default_rng(0), 4)), []
    for descend in _cycle(network, optimiser):
        before = network.marginals[0].log_diagonal.numpy()
        descend.python_function(batch, tf.constant([0, 1]))
        moved.append(bool((network.marginals[0].log_diagonal.numpy() != before).any()))
    assert moved == [True, False, False]  # 650 weights in the marginals, and 220 in the rest
