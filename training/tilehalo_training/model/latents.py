"""The Gaussian latents h and c, and the learned marginals that give their rates."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tilehalo.sphere import Floats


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

    def log_density(self, z: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        """(batch, 1), less the Gaussian's constant, which cancels in the rate."""
        white = z @ factor - tf.reshape(self.shift, [-1])
        distance = tf.reduce_sum(tf.reshape(tf.square(white), [-1, self.components, self.size]), 2)
        joint = tf.nn.log_softmax(self.logits) + tf.reduce_sum(self.log_diagonal, 1) - 0.5 * distance
        top = tf.stop_gradient(tf.reduce_max(joint, 1, keepdims=True))
        return tf.math.log(tf.reduce_sum(tf.exp(joint - top), 1, keepdims=True)) + top

    def assign(self, weights: Floats, means: Floats, precision_cholesky: Floats) -> None:
        """Take the parameters of a mixture fitted elsewhere, in scikit-learn's form."""
        self.logits.assign(np.log(weights))
        self.shift.assign(np.einsum("kd,kde->ke", means, precision_cholesky))
        self.log_diagonal.assign(np.log(np.diagonal(precision_cholesky, axis1=1, axis2=2)))
        self.upper.assign(precision_cholesky.transpose(1, 0, 2))
