"""What the audience says to this viewer: attention over its members, in the viewer's frame."""

import keras
import numpy as np
import tensorflow as tf

from tilehalo.inference.looks import FUTURE_STEPS, NOW, PAST_STEPS, STEPS
from tilehalo.store.blocks import MEMBERS, UNIT
from tilehalo.timing import FUTURE, PAST
from tilehalo_training.model.features import FOLD, RADIAN

SECONDS = FUTURE // FOLD
SUMMARY = 32
"""Numbers handed to the decoder for each second ahead. All zeros is an empty audience."""
HEADS = 4
HIDDEN = 24
LAGS, AHEAD = len(PAST_STEPS), len(FUTURE_STEPS)

# A rotation about z, flattened, as a linear map of (cos, sin, 1).
_TURN = np.array([[1, 0, 0, 0, 1, 0, 0, 0, 0], [0, 1, 0, -1, 0, 0, 0, 0, 0], [0] * 8 + [1]], np.float32) / UNIT


class Attention(keras.layers.Layer):  # type: ignore[misc]
    """Members stay on the last axis throughout, where ONNX Runtime vectorises."""

    def __init__(self) -> None:
        super().__init__()
        self.from_path = self.add_weight((HIDDEN, 3 * len(STEPS)))
        self.from_gap = self.add_weight((HIDDEN, LAGS + 1))
        self.from_viewer = keras.layers.Dense(HIDDEN)
        self.to_score = self.add_weight((HEADS, HIDDEN))
        self.by_second = keras.layers.Dense(2 * SUMMARY)
        self.overall = keras.layers.Dense(2 * SUMMARY, use_bias=False)
        self.to_summary = keras.layers.Dense(SUMMARY)

    def call(self, history_deg: tf.Tensor, length: tf.Tensor, looks: tf.Tensor) -> tf.Tensor:
        """With looks (batch, 3, len(STEPS), MEMBERS), gives (batch, SECONDS, SUMMARY)."""
        past = tf.gather(history_deg, [PAST - 1 + step for step in PAST_STEPS], axis=1) * RADIAN
        yaw_now, pitch = past[:, NOW:, 0], past[..., 1]
        yaw = past[..., 0] - yaw_now
        viewer = tf.concat([tf.cos(pitch) * tf.cos(yaw), tf.cos(pitch) * tf.sin(yaw), tf.sin(pitch)], 1)
        turn = tf.concat([tf.cos(yaw_now), tf.sin(yaw_now)], 1) @ _TURN[:2] + _TURN[2]
        turned = tf.reshape(turn, [-1, 3, 3]) @ tf.reshape(tf.cast(looks, tf.float32), [-1, 3, len(STEPS) * MEMBERS])
        path = tf.reshape(turned, [-1, 3, len(STEPS), MEMBERS])
        present = tf.minimum(tf.reduce_sum(tf.square(path[:, :, NOW : NOW + 1]), 1) * 2, 1)  # (batch, 1, members)

        apart = path[:, :, :LAGS] - tf.reshape(viewer, [-1, 3, LAGS, 1])
        drift = (apart[:, :, NOW:] - apart[:, :, NOW - 2 : NOW - 1]) * 2
        gap = tf.sqrt(tf.reduce_sum(tf.square(tf.concat([apart, drift], 2)), 1) + 1e-4)
        context = self.from_viewer(tf.concat([viewer, length * (1 / PAST)], 1))
        hidden = self.from_path @ tf.reshape(path, [-1, 3 * len(STEPS), MEMBERS]) + self.from_gap @ gap
        hidden = tf.nn.relu(hidden + tf.reshape(context, [-1, HIDDEN, 1]))
        weight = tf.exp(tf.clip_by_value(self.to_score @ hidden, -12, 12)) * present  # (batch, heads, members)
        mass = tf.reduce_sum(weight, 2, keepdims=True) + 1e-3
        weight /= mass

        # The second harmonic of yaw tells an audience split between two places from one that is spread out.
        ahead = tf.reshape(path[:, :, LAGS:], [-1, 3 * AHEAD, MEMBERS])
        x, y = ahead[:, :AHEAD], ahead[:, AHEAD : 2 * AHEAD]
        values = tf.concat([ahead, x * x - y * y, 2 * x * y], 1)
        pooled = tf.matmul(weight, values, transpose_b=True)  # (batch, heads, 5 * AHEAD)
        seconds = tf.transpose(tf.reshape(pooled, [-1, HEADS * 5, SECONDS, AHEAD // SECONDS]), [0, 2, 1, 3])
        count = tf.reduce_sum(present, 2)
        overall = [
            tf.reshape(tf.matmul(weight, path[:, :, NOW], transpose_b=True), [-1, HEADS * 3]),
            tf.reshape(tf.math.log(mass), [-1, HEADS]) * 0.3,
            tf.sqrt(tf.reduce_sum(weight * weight, 2) + 1e-6),  # near 1 when a single member has all the say
            tf.math.log(count + 1) * 0.5,
            viewer,
        ]
        hidden = self.by_second(tf.reshape(seconds, [-1, HEADS * 5 * AHEAD // SECONDS]))
        hidden = tf.reshape(hidden, [-1, SECONDS, 2 * SUMMARY])
        hidden += tf.reshape(self.overall(tf.concat(overall, 1)), [-1, 1, 2 * SUMMARY])
        summary = self.to_summary(tf.reshape(tf.nn.relu(hidden), [-1, 2 * SUMMARY]))
        summary = tf.reshape(summary, [-1, SECONDS * SUMMARY]) * tf.minimum(count, 1)
        return tf.reshape(summary, [-1, SECONDS, SUMMARY])
