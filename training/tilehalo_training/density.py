"""Refitting the marginals by likelihood. At a small β the loss barely trains them, and the rate needs them right."""

import warnings

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from tilehalo.sphere import Floats
from tilehalo.timing import PAST
from tilehalo_training.data.windows import Windows
from tilehalo_training.model.network import Network

WINDOWS_PER_COMPONENT = 2_000
STEADIED = 0.04
"""The share of histories that are smoothed. Data sets come from headsets, whose wearers always tremble a little."""
DEGREES = (0, 0, 1, 1, 2, 4, 6, 9)
SENSOR_NOISE_DEG = (1e-3, 0.05)
LEARNED_BLUR = 3.0
"""How much wider than their own spread the marginal is along the learned dimensions.

Those grow with speed and collapse what does not help to predict. At full weight they drown the
kinematic dimensions, and a slower audience than the training data's looks more familiar than it.
"""


def steady(history_deg: Floats, rng: np.random.Generator) -> Floats:
    """Real histories as a filtered tracker or a mouse would give them: polynomial fits, down to a head at rest."""
    path = np.unwrap(history_deg, period=360, axis=1)
    degree = rng.choice(DEGREES, len(path))
    for each in set(DEGREES):
        basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, PAST), each)
        path[degree == each] = basis @ np.linalg.pinv(basis) @ path[degree == each]
    level = rng.random(len(path)) < 0.5
    path[level, :, 1] = path[level, -1:, 1]
    least, most = np.log(SENSOR_NOISE_DEG)
    noise_deg = np.exp(rng.uniform(least, most, (len(path), 1, 1)))
    return np.asarray(path + noise_deg * rng.standard_normal(path.shape))


def refit_marginals(network: Network, windows: Windows, seed: int) -> None:
    rng = np.random.default_rng(seed)
    count = WINDOWS_PER_COMPONENT * network.preset.marginal_components
    history_deg, length, *_ = windows.draw(rng, count)
    whole = np.flatnonzero(length == PAST)[: round(count * STEADIED)]
    history_deg[whole] = steady(history_deg[whole], rng)
    posterior = network.encoder(tf.constant(history_deg), tf.constant(length[:, None], tf.float32))
    mean, scale = (part.numpy().astype(float) for part in posterior)

    # The likelihood of draws around each mean is that of the means with the draws' variance added to every
    # component. In units of that spread, this is scikit-learn's `reg_covar`, and needs no draws.
    unit = np.sqrt(np.square(scale).mean(0))
    if network.preset.kinematics:
        learned = np.s_[..., : network.preset.latent_size]
        unit[learned] = np.hypot(unit[learned], LEARNED_BLUR * mean[learned].std(0))
    for i, marginal in enumerate(network.marginals):
        mixture = GaussianMixture(marginal.components, max_iter=40, reg_covar=1, random_state=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the last rounds move the rate by little
            mixture.fit(mean[:, i] / unit[i])
        marginal.assign(mixture.weights_, mixture.means_ * unit[i], mixture.precisions_cholesky_ / unit[i, :, None])
