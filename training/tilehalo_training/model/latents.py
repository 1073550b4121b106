"""The Gaussian latents h and c, and the learned marginals that give their rates."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from tilehalo.geometry.sphere import Floats


class Posterior(NamedTuple):
    """e(z|x). Each is (batch, 2, size): h, then c."""

    mean: tf.Tensor
    scale: tf.Tensor


class Marginal(keras.layers.Layer):  # type: ignore[misc]
    """m(z): a mixture of full-covariance Gaussians.

    A component is stored as the affine map that whitens it, `z @ U - shift` with U upper triangular,
    so the density of all components is one matrix product and needs no solve.
    """

    def __init__(self, size: int, components: int) -> None:
        super().__init__()
        self.size, self.components = size, components
        self.logits = self.add_weight((components,), "zeros")
        self.shift = self.add_weight((components, size), keras.initializers.RandomNormal(stddev=0.05))
        self.log_diagonal = self.add_weight((components, size), "zeros")
        self.upper = self.add_weight((size, components, size), "zeros")
        self.built = True

    def factor(self) -> tf.Tensor:
        """(size, components * size): every U side by side."""
        above = tf.linalg.band_part(tf.ones((self.size, self.size)), 0, -1) - tf.eye(self.size)
        factor = self.upper * above[:, None] + tf.eye(self.size)[:, None] * tf.exp(self.log_diagonal)
        return tf.reshape(factor, [self.size, -1])

    def whiten(self, z: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        """(batch, components * size)"""
        return z @ factor + tf.reshape(-self.shift, [-1])

    def log_peaks(self) -> tf.Tensor:
        """(components,): each one's weighted density at its mean, less the constant, which cancels in the rate."""
        return tf.nn.log_softmax(self.logits) + tf.reduce_sum(self.log_diagonal, 1)

    def assign(self, weights: Floats, means: Floats, precision_cholesky: Floats) -> None:
        """Take the parameters of a mixture fitted elsewhere, in scikit-learn's form."""
        self.logits.assign(np.log(weights))
        self.shift.assign(np.einsum("kd,kde->ke", means, precision_cholesky))
        self.log_diagonal.assign(np.log(np.diagonal(precision_cholesky, axis1=1, axis2=2)))
        self.upper.assign(precision_cholesky.transpose(1, 0, 2))


class Densities(NamedTuple):
    """The marginals' derived parameters. Export computes them once, so that the graph holds them as constants."""

    factors: list[tf.Tensor]
    log_peaks: tf.Tensor

    @classmethod
    def of(cls, marginals: Sequence[Marginal]) -> Self:
        return cls([m.factor() for m in marginals], tf.stack([m.log_peaks() for m in marginals]))


def log_density(z: tf.Tensor, marginals: Sequence[Marginal], densities: Densities) -> tf.Tensor:
    """(batch, latents), for z (batch, latents, size)."""
    count, components, size = len(marginals), marginals[0].components, marginals[0].size
    each = zip(marginals, tf.split(tf.reshape(z, [-1, count * size]), count, 1), densities.factors, strict=True)
    white = tf.concat([marginal.whiten(own, factor) for marginal, own, factor in each], 1)
    joint = densities.log_peaks - 0.5 * tf.reduce_sum(tf.reshape(white * white, [-1, count, components, size]), 3)
    top = tf.stop_gradient(tf.reduce_max(joint, 2, keepdims=True))
    return tf.reshape(tf.math.log(tf.reduce_sum(tf.exp(joint - top), 2, keepdims=True)) + top, [-1, count])


def rate(
    posterior: Posterior, noise: tf.Tensor | None, marginals: Sequence[Marginal], densities: Densities
) -> tf.Tensor:
    """(batch, 2): log e(z|x) − log m(z) of h and c, at the mean plus `noise` standard deviations."""
    z, log_e = posterior.mean, -tf.reduce_sum(tf.math.log(posterior.scale), 2)
    if noise is not None:
        z, log_e = z + posterior.scale * noise, log_e - 0.5 * tf.reduce_sum(tf.square(noise), 2)
    return log_e - log_density(z, marginals, densities)
