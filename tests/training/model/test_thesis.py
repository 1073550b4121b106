from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.stats import norm

from tilehalo.geometry.sphere import distance_deg
from tilehalo.request.schema import MAX_SAMPLES
from tilehalo.timing import FUTURE
from tilehalo_training.data.windows import Windows
from tilehalo_training.model.latents import Densities, rate
from tilehalo_training.model.thesis import VARIANCE_DRAWS, ThesisNetwork, reoriented
from tilehalo_training.optimise import tensors
from tilehalo_training.presets import THESIS

TINY = replace(THESIS, encoder_units=8, decoder_units=4, latent_size=4, marginal_components=1, beta=0.1)


@pytest.fixture(scope="module")
def batch(viewers):
    return tensors(Windows(viewers).draw(np.random.default_rng(0), 6, augment=False))


@pytest.fixture(scope="module")
def network():
    keras.utils.set_random_seed(0)
    network = ThesisNetwork(TINY)
    network.decoder.direction.kernel.assign(np.ones((4, 2)))  # or it would hold still whatever its latents
    network.encoder.heads[1].bias.assign(np.repeat([0, 5], 4))
    return network


def test_it_starts_by_holding_still(batch):
    fresh = ThesisNetwork(TINY)
    assert not fresh.decode(fresh.encoder(batch.history_deg, batch.length), batch.history_deg[:, -1])[0].numpy().any()


def test_the_variance_is_that_of_the_first_paths(network, batch):
    posterior, pose_deg = network.encoder(batch.history_deg, batch.length), batch.history_deg[:, -1]
    paths = network.paths(posterior, pose_deg).numpy()
    assert paths.shape == (6, MAX_SAMPLES, FUTURE, 2)
    variance = network.decode(posterior, pose_deg)[1].numpy()
    assert variance.mean() > 0.1
    assert variance == pytest.approx(paths[:, :VARIANCE_DRAWS].var(1).mean(2), rel=1e-2, abs=2e-4)


def test_the_rate_is_the_log_ratio_of_posterior_and_marginal(network, batch):
    posterior = network.encoder(batch.history_deg, batch.length)
    mean, scale = (part.numpy().astype(float) for part in posterior)
    noise = np.random.default_rng(0).standard_normal(mean.shape, np.float32)
    z, centres = mean + scale * noise, np.concatenate([marginal.shift for marginal in network.marginals])
    expected = (norm.logpdf(z, mean, scale) - norm.logpdf(z, centres)).sum(2)
    rates = rate(posterior, noise, network.marginals, Densities.of(network.marginals))
    assert rates.numpy() == pytest.approx(expected, abs=1e-3)


def test_a_cycle_that_counts_the_rate_once_has_the_same_loss(network, batch):
    whole, rated, unrated = (network.loss(batch, tf.constant([0, 1]), weight)[0].numpy() for weight in (1, 3, 0))
    assert abs(whole - unrated).min() > 0.01
    assert (rated + 2 * unrated) / 3 == pytest.approx(whole, rel=1e-5)


def test_a_reoriented_window_is_the_same_motion_at_any_yaw_and_to_either_side(viewers):
    batch = tensors(Windows(viewers).draw(np.random.default_rng(0), 400, augment=False))
    moved = reoriented(batch, tf.constant([0, 1]))
    before, after = (np.concatenate([each.history_deg, each.future_deg], 1) for each in (batch, moved))
    assert distance_deg(after, after[:, :1]) == pytest.approx(distance_deg(before, before[:, :1]), abs=0.01)
    assert np.array_equal(after[..., 1], before[..., 1])
    assert np.histogram(after[:, 0, 0], 4, (-180, 180))[0] == pytest.approx([100] * 4, abs=30)
    turns = [np.sin(np.radians(path[:, -1, 0] - path[:, 0, 0])) for path in (before, after)]
    assert (turns[0] * turns[1] > 0).mean() == pytest.approx(0.5, abs=0.1)
