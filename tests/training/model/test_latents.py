import numpy as np
import pytest
import tensorflow as tf
from sklearn.mixture import GaussianMixture

from tilehalo_training.model.latents import Densities, Marginal, log_density


def test_the_marginal_is_scikit_learns_mixture():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4))
    mixture, marginal = GaussianMixture(3, random_state=0).fit(z), Marginal(4, 3)
    marginal.assign(mixture.weights_, mixture.means_, mixture.precisions_cholesky_)
    density = log_density(tf.constant(z[:, None] * 5, tf.float32), [marginal], Densities.of([marginal])).numpy().ravel()
    assert density - 2 * np.log(2 * np.pi) == pytest.approx(mixture.score_samples(z * 5), rel=1e-4)
