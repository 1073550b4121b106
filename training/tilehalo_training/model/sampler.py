"""Alternative futures: many paths at once, of which training scores only the nearest to what happened."""

import keras
import numpy as np
import tensorflow as tf

from tilehalo.request.schema import MAX_SAMPLES
from tilehalo_training.model.features import KNOTS, RADIAN, swell, to_steps, wrap_deg

HIDDEN = 128
SETS = {1: 0.02, 2: 0.04, 5: 1.0, 15: 0.5, MAX_SAMPLES: 0.5}
"""The weight of the nearest among the first so many paths, so that any number of `samples` spreads out well."""
FIRST_TURNS = (0, 1.2, -1.2, 2.8, -2.8)
"""Where the first paths' yaws end at the start of training, before `swell`: staying, and a small and a large turn."""


def _fan(shape: tuple[int], dtype: str) -> tf.Tensor:
    """Paths that start apart. One that is never the nearest would never learn."""
    ends = np.random.default_rng(0).standard_normal((2, 1, MAX_SAMPLES)) * [[[2.0]], [[0.6]]]
    ends[:, 0, : len(FIRST_TURNS)] = FIRST_TURNS, np.zeros(len(FIRST_TURNS))
    return tf.constant((ends * np.sqrt(np.array(KNOTS) / KNOTS[-1])[:, None]).reshape(shape), dtype)


class Sampler(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.hidden = keras.layers.Dense(HIDDEN, "relu")
        start = keras.initializers.RandomNormal(stddev=0.005)
        self.to_knots = keras.layers.Dense(
            2 * len(KNOTS) * MAX_SAMPLES, kernel_initializer=start, bias_initializer=_fan
        )

    def knots(self, gist: tf.Tensor) -> tf.Tensor:
        """(batch, 2, len(KNOTS), MAX_SAMPLES): yaw and pitch offsets in degrees."""
        return tf.reshape(swell(self.to_knots(self.hidden(gist))), [-1, 2, len(KNOTS), MAX_SAMPLES])

    def call(self, gist: tf.Tensor) -> tf.Tensor:
        """(batch, MAX_SAMPLES, FUTURE, 2)"""
        return tf.transpose(to_steps(tf.transpose(self.knots(gist), [0, 3, 1, 2])), [0, 1, 3, 2])

    def loss(self, gist: tf.Tensor, pose_deg: tf.Tensor, future_deg: tf.Tensor) -> tf.Tensor:
        """(batch,) radians, on a flat map around the truth: only the nearest paths count, and for them that holds."""
        truth = tf.gather(future_deg, np.array(KNOTS) - 1, axis=1)[..., None]
        yaw, pitch = tf.unstack(self.knots(gist), axis=1)
        wanted = truth - pose_deg[:, None, :, None]
        across = wrap_deg(yaw - wanted[:, :, 0]) * tf.cos(truth[:, :, 1] * RADIAN)
        errors = tf.reduce_mean(tf.sqrt(tf.square(across) + tf.square(pitch - wanted[:, :, 1]) + 0.01), 1) * RADIAN
        loss, first, nearest = 0.0, 0, tf.constant(np.inf)
        for count, weight in SETS.items():
            # Later paths fill the gaps, and do not push the first five about.
            earlier = tf.stop_gradient(nearest) if first >= 5 else nearest
            nearest = tf.minimum(earlier, tf.reduce_min(errors[:, first:count], 1))
            loss, first = loss + weight * nearest, count
        return loss
