"""Refitting the marginals by likelihood. At a small β the loss barely trains them, and the rate needs them right."""

import warnings

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from tilehalo_training.data.windows import Windows
from tilehalo_training.model.network import Network

RESTING = 0.01
"""The share of histories swapped for a head at rest. Data sets hold few of those, yet one is ordinary."""
SENSOR_NOISE_DEG = (1e-3, 0.1)
WINDOWS_PER_COMPONENT = 2_000
BLUR = {"learned": 0.5}


def refit_marginals(network: Network, windows: Windows, seed: int) -> None:
    rng = np.random.default_rng(seed)
    count = WINDOWS_PER_COMPONENT * network.preset.marginal_components
    batch = windows.draw(rng, count)
    resting = batch.history_deg[: round(count * RESTING)]
    noise_deg = np.exp(rng.uniform(*np.log(SENSOR_NOISE_DEG), (len(resting), 1, 1)))
    resting[:] = resting[:, -1:] + noise_deg * rng.standard_normal(resting.shape)
    batch.length[: len(resting)] = resting.shape[1]
    posterior = network.encoder(tf.constant(batch.history_deg), tf.constant(batch.length[:, None], tf.float32))
    mean, scale = (part.numpy().astype(float) for part in posterior)
    learned = network.preset.latent_size
    scale[..., :learned] = np.hypot(scale[..., :learned], BLUR["learned"] * mean[..., :learned].std(0))
    z = mean + scale * rng.standard_normal(mean.shape)
    for i, marginal in enumerate(network.marginals):
        mixture = GaussianMixture(marginal.components, max_iter=40, reg_covar=1e-4, random_state=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the last rounds move the rate by little
            mixture.fit(z[:, i])
        marginal.assign(mixture.weights_, mixture.means_, mixture.precisions_cholesky_)
