"""Refitting the marginals by likelihood. At a small β the loss barely trains them, and the rate needs them right."""

import warnings

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.timing import PAST
from tilehalo_training.data.windows import Windows
from tilehalo_training.model.network import Network

WINDOWS_PER_COMPONENT = 2_000
STEADY_WEIGHT = 0.1
"""The marginal's weight on noiseless motion, which is ordinary although data sets from trembling heads lack it."""
DEGREES = (0, 1, 3, 4, 5, 6)
SENSOR_NOISE_DEG = (1e-3, 0.01)
LEARNED_BLUR = 10.0
"""How much wider than their own spread the marginal is along the learned dimensions.

Those grow with speed and collapse what does not help to predict. At full weight they drown the
kinematic dimensions, and a slower audience than the training data's looks more familiar than it.
"""


def steady(history_deg: Floats, rng: np.random.Generator) -> Floats:
    """Real histories as a filtered tracker or a mouse would give them: polynomial fits, down to a head at rest."""
    path = np.unwrap(history_deg, period=360, axis=1)
    degree = rng.choice(DEGREES, len(path))
    for each in DEGREES:
        basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, PAST), each)
        path[degree == each] = basis @ np.linalg.pinv(basis) @ path[degree == each]
    level = rng.random(len(path)) < 0.5
    path[level, :, 1] = path[level, -1:, 1]
    least, most = np.log(SENSOR_NOISE_DEG)
    noise_deg = np.exp(rng.uniform(least, most, (len(path), 1, 1)))
    return np.asarray(path + noise_deg * rng.standard_normal(path.shape))


def _mixture(points: Floats, components: int, seed: int) -> GaussianMixture:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the last rounds move the rate by little
        return GaussianMixture(components, max_iter=40, reg_covar=1, random_state=seed).fit(points)


def refit_marginals(network: Network, windows: Windows, seed: int) -> None:
    """A third of the components go to steadied histories, and the rest to real ones."""
    rng, components = np.random.default_rng(seed), network.preset.marginal_components
    steady_components = max(1, components // 3)
    real = windows.draw(rng, WINDOWS_PER_COMPONENT * (components - steady_components))
    steadied = steady(windows.draw(rng, WINDOWS_PER_COMPONENT * steady_components, augment=False).history_deg, rng)

    def encode(history_deg: Floats, length: Ints) -> list[Floats]:
        posterior = network.encoder(tf.constant(history_deg, tf.float32), tf.constant(length[:, None], tf.float32))
        return [part.numpy().astype(float) for part in posterior]

    mean, scale = encode(real.history_deg, real.length)
    steady_mean, _ = encode(steadied, np.full(len(steadied), PAST))

    # The likelihood of draws around each mean is that of the means with the draws' variance added to every
    # component. In units of that spread, this is scikit-learn's `reg_covar`, and needs no draws.
    unit = np.sqrt(np.square(scale).mean(0))
    if network.preset.kinematics:
        learned = np.s_[..., : network.preset.latent_size]
        unit[learned] = np.hypot(unit[learned], LEARNED_BLUR * mean[learned].std(0))
    for i, marginal in enumerate(network.marginals):
        most = _mixture(mean[:, i] / unit[i], components - steady_components, seed)
        rest = _mixture(steady_mean[:, i] / unit[i], steady_components, seed)
        marginal.assign(
            np.r_[most.weights_ * (1 - STEADY_WEIGHT), rest.weights_ * STEADY_WEIGHT],
            np.r_[most.means_, rest.means_] * unit[i],
            np.r_[most.precisions_cholesky_, rest.precisions_cholesky_] / unit[i, :, None],
        )
