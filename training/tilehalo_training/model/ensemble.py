"""Small networks that each learn the future from the raw history. Their disagreement is the epistemic variance.

Each adds a fixed random function of its own to what it learns (Osband et al., 2018). Where there is data, a member
learns to cancel that function and the members agree. Elsewhere nothing makes it, and they part.
"""

import keras
import numpy as np
import tensorflow as tf

from tilehalo.timing import FUTURE
from tilehalo_training.model import features
from tilehalo_training.model.features import KNOTS, MOVES, PITCH_GAIN, RADIAN, to_steps, wrap_deg

HIDDEN = 32
OUTPUTS = 2 * len(KNOTS)
UNIT_DEG = 20.0
PRIOR = 2.0
"""The size of the random functions, in `UNIT_DEG`, for inputs of unit size."""
MOVE_GAIN, CHANGE_GAIN, UP_GAIN = 0.05, 0.2, 2.0
"""An input is a move plus its change from the move before, weighed so that both are of about unit size."""
STATISTIC_GAIN, POLE_GAIN = 3.0, 2.0
"""The statistics are few beside the moves, and so is the pitch, whose square sets a stare at a pole apart."""
SOFT_DEG = 2.0

_CHANGES = np.eye(MOVES) - np.eye(MOVES, k=1)
_CHANGES[0, 0] = 0
_TO_INPUTS = (MOVE_GAIN * np.eye(MOVES) + CHANGE_GAIN * _CHANGES).astype(np.float32)


class Ensemble(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, members: int, statistics: int) -> None:
        """`statistics` is how many of each latent's last dimensions are fixed statistics of the motion."""
        super().__init__()
        self.members, self.statistics = members, statistics
        inputs = 2 * MOVES + 2 * statistics + 2
        self.first, self.first_bias = self._weights(inputs, HIDDEN), self.add_weight((members, 1, HIDDEN), "zeros")
        self.second, self.second_bias = self._weights(HIDDEN, HIDDEN), self.add_weight((members, 1, HIDDEN), "zeros")
        self.last = self._weights(HIDDEN, OUTPUTS, 0.1)
        self.prior_first = self._weights(inputs, HIDDEN, trainable=False)
        self.prior_bias = self._weights(1, HIDDEN, trainable=False)
        self.prior_last = self._weights(HIDDEN, OUTPUTS, PRIOR, trainable=False)
        self.built = True

    def _weights(self, inputs: int, outputs: int, gain: float = 1.0, trainable: bool = True) -> keras.Variable:
        start = keras.initializers.RandomNormal(stddev=gain / np.sqrt(inputs))
        return self.add_weight((self.members, inputs, outputs), start, trainable=trainable)

    def _offsets(self, history_deg: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
        """(members, batch, 2, len(KNOTS)) degrees."""
        motion = features.motion(history_deg)
        fixed = [tf.stop_gradient(mean[:, i, mean.shape[2] - self.statistics :]) for i in (0, 1) if self.statistics]
        moves = [motion.right @ _TO_INPUTS, motion.up @ (_TO_INPUTS * UP_GAIN)]
        pitch = motion.pitch_deg[:, -1:] * PITCH_GAIN
        posture = [pitch, pitch * pitch * POLE_GAIN]
        inputs = tf.concat([*moves, *(each * STATISTIC_GAIN for each in fixed), *posture], 1)[None]
        hidden = tf.nn.relu(tf.nn.relu(inputs @ self.first + self.first_bias) @ self.second + self.second_bias)
        prior = tf.nn.relu(inputs @ self.prior_first + self.prior_bias) @ self.prior_last
        return tf.reshape((hidden @ self.last + prior) * UNIT_DEG, [self.members, -1, 2, len(KNOTS)])

    def call(self, history_deg: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
        """(batch, FUTURE) deg²: the variance between the members, as the mean of yaw's and pitch's."""
        if self.members < 2:
            return tf.zeros((tf.shape(mean)[0], FUTURE))
        offsets = self._offsets(history_deg, mean)
        squares = tf.square(offsets - tf.reduce_mean(offsets, 0, keepdims=True))
        return to_steps(tf.reduce_sum(tf.reduce_sum(squares, 0), 1) * (0.5 / (self.members - 1)))

    def loss(self, history_deg: tf.Tensor, mean: tf.Tensor, future_deg: tf.Tensor) -> tf.Tensor:
        """(batch,): the members' mean error in radians."""
        wanted = wrap_deg(tf.gather(future_deg, np.array(KNOTS) - 1, axis=1) - history_deg[:, -1:])
        misses = self._offsets(history_deg, mean) - tf.transpose(wanted, [0, 2, 1])
        return tf.reduce_mean(tf.sqrt(tf.reduce_sum(tf.square(misses), 2) + SOFT_DEG**2), [0, 2]) * RADIAN
