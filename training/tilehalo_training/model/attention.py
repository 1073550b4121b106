"""What the audience says to this viewer: attention over its members, in the viewer's frame.

Members stay on the last axis throughout, where ONNX Runtime vectorises. An absent member's direction is all zeros.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tilehalo.inference.looks import FUTURE_STEPS, NOW, PAST_STEPS, STEPS
from tilehalo.request.memory import TRAIL_STEPS
from tilehalo.store.blocks import MEMBERS, UNIT
from tilehalo.timing import FUTURE, PAST
from tilehalo_training.model.features import FOLD, RADIAN

SECONDS = FUTURE // FOLD
SUMMARY = 32
"""Numbers handed to the decoder for each second ahead. All zeros is an empty audience."""
HEADS = 4
HIDDEN = 24
OVERALL = 64
OLD, LAGS, AHEAD = len(TRAIL_STEPS), len(PAST_STEPS), len(FUTURE_STEPS)
SHARPNESS = 4.0
"""Nearness is exp(SHARPNESS × (cos angle − 1)): a half at 34°, and next to nothing for an absent member."""
MOST_SCORE = 12.0

# A rotation about z, flattened, as a linear map of (cos, sin, 1).
_TURN = np.array([[1, 0, 0, 0, 1, 0, 0, 0, 0], [0, 1, 0, -1, 0, 0, 0, 0, 0], [0] * 8 + [1]], np.float32)


class Scene(NamedTuple):
    """The viewer and the members, turned so that the viewer's yaw is now zero."""

    viewer: tf.Tensor
    """(batch, 3, OLD + LAGS), with zeros where the history does not reach."""
    members: tf.Tensor
    """(batch, 3, len(STEPS), MEMBERS)"""
    present: tf.Tensor
    """(batch, len(STEPS), MEMBERS)"""
    nearness: tf.Tensor
    """(batch, OLD + LAGS, MEMBERS)"""


def _scene(history_deg: tf.Tensor, length: tf.Tensor, trail: tf.Tensor, looks: tf.Tensor) -> Scene:
    yaw, pitch = tf.unstack(tf.gather(history_deg, [PAST - 1 + step for step in PAST_STEPS], axis=1) * RADIAN, axis=2)
    recent = tf.stack([tf.cos(pitch) * tf.cos(yaw), tf.cos(pitch) * tf.sin(yaw), tf.sin(pitch)], 1)
    recent *= tf.cast(length > -np.array(PAST_STEPS, np.float32), tf.float32)[:, None]
    turn = tf.reshape(tf.concat([tf.cos(yaw[:, -1:]), tf.sin(yaw[:, -1:])], 1) @ _TURN[:2] + _TURN[2], [-1, 3, 3])
    viewer = turn @ tf.concat([trail, recent], 2)
    flat = tf.reshape(tf.cast(looks, tf.float32), [-1, 3, len(STEPS) * MEMBERS])
    members = tf.reshape((turn * (1 / UNIT)) @ flat, [-1, 3, len(STEPS), MEMBERS])
    present = tf.minimum(tf.reduce_sum(tf.abs(members), 1) * 2, 1)
    cosine = tf.reduce_sum(members[:, :, : NOW + 1] * viewer[..., None], 1)
    return Scene(viewer, members, present, tf.exp(cosine * SHARPNESS - SHARPNESS))


def _following(scene: Scene, informing: tf.Tensor) -> list[tf.Tensor]:
    """Each (batch, OLD + LAGS): how near this viewer has been to the audience, beside how near it keeps to itself."""
    past = np.s_[..., : NOW + 1, :]
    count = tf.squeeze(tf.matmul(scene.present[past], informing, transpose_b=True), 2)
    known = tf.minimum(count, 1) * tf.reduce_sum(tf.square(scene.viewer), 1)
    count = tf.maximum(count, 1)
    near = tf.squeeze(tf.matmul(scene.nearness, informing, transpose_b=True), 2) / count
    flat = tf.reshape(scene.members[past], [-1, 3 * (NOW + 1), MEMBERS])
    centre = tf.reshape(tf.matmul(flat, informing, transpose_b=True), [-1, 3, NOW + 1]) / count[:, None]
    agreement = tf.reduce_sum(tf.square(centre), 1)
    return [known, known * (0.5 * tf.math.log(near + 0.01) + 1), known * agreement]


class Attention(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.from_path = self.add_weight((HIDDEN, 3 * (LAGS + AHEAD)))
        self.from_gaps = self.add_weight((HIDDEN, LAGS + 1 + OLD + LAGS))
        self.from_viewer = keras.layers.Dense(HIDDEN)
        self.to_score = self.add_weight((HEADS, HIDDEN))
        self.overall = keras.layers.Dense(OVERALL, "relu")
        self.to_trust = keras.layers.Dense(SUMMARY, "sigmoid")
        self.by_second = keras.layers.Dense(2 * SUMMARY)
        self.to_seconds = keras.layers.Dense(2 * SUMMARY, use_bias=False)
        self.to_summary = keras.layers.Dense(SUMMARY)

    def call(self, history_deg: tf.Tensor, length: tf.Tensor, trail: tf.Tensor, looks: tf.Tensor) -> tf.Tensor:
        """With looks (batch, 3, len(STEPS), MEMBERS), gives (batch, SECONDS, SUMMARY)."""
        scene = _scene(history_deg, length, trail, looks)
        informing = tf.reduce_max(scene.present[:, NOW + 1 :], 1, keepdims=True)  # (batch, 1, members)
        own = tf.reshape(scene.viewer, [-1, 3 * (NOW + 1)])
        scores = tf.exp(self._scores(scene, own)) * informing  # (batch, heads, members)
        mass = tf.reduce_sum(scores, 2) + 1e-3
        weight = scores / mass[..., None]
        count = tf.reduce_sum(informing, 2)
        about = [
            tf.reshape(tf.matmul(weight, scene.members[:, :, NOW], transpose_b=True), [-1, HEADS * 3]),
            tf.reshape(tf.matmul(weight, scene.nearness, transpose_b=True), [-1, HEADS * (NOW + 1)]),
            0.3 * tf.math.log(mass),
            tf.sqrt(tf.reduce_sum(weight * weight, 2) + 1e-6),  # near 1 when a single member has all the say
            0.5 * tf.math.log(count + 1),
            own,
            *_following(scene, informing),
        ]
        overall = self.overall(tf.concat(about, 1))
        trust = self.to_trust(overall) * tf.minimum(count, 1)
        return self._summary(_pooled(scene, weight), overall) * trust[:, None]

    def _scores(self, scene: Scene, own: tf.Tensor) -> tf.Tensor:
        """Each head's regard for each member: by where they go, and how near to the viewer they are and have been."""
        path = scene.members[:, :, OLD:]
        apart = path[:, :, :LAGS] - scene.viewer[:, :, OLD:, None]
        drift = (apart[:, :, -1:] - apart[:, :, -3:-2]) * 2
        gaps = tf.sqrt(tf.reduce_sum(tf.square(tf.concat([apart, drift], 2)), 1) + 1e-4)
        hidden = self.from_path @ tf.reshape(path, [-1, 3 * (LAGS + AHEAD), MEMBERS])
        hidden += self.from_gaps @ tf.concat([gaps, scene.nearness], 1)
        hidden = tf.nn.relu(hidden + self.from_viewer(own)[..., None])
        return tf.clip_by_value(self.to_score @ hidden, -MOST_SCORE, MOST_SCORE)

    def _summary(self, pooled: tf.Tensor, overall: tf.Tensor) -> tf.Tensor:
        hidden = tf.reshape(self.by_second(pooled), [-1, SECONDS, 2 * SUMMARY]) + self.to_seconds(overall)[:, None]
        return tf.reshape(self.to_summary(tf.reshape(tf.nn.relu(hidden), [-1, 2 * SUMMARY])), [-1, SECONDS, SUMMARY])


def _pooled(scene: Scene, weight: tf.Tensor) -> tf.Tensor:
    """(batch * SECONDS, …): where each head's members look in each second, and how many of them are still there."""
    ahead = tf.reshape(scene.members[:, :, NOW + 1 :], [-1, 3 * AHEAD, MEMBERS])
    x, y = ahead[:, :AHEAD], ahead[:, AHEAD : 2 * AHEAD]
    # The second harmonic of yaw tells an audience split between two places from one that is spread out.
    values = tf.concat([ahead, x * x - y * y, 2 * x * y, scene.present[:, NOW + 1 :]], 1)
    kinds = values.shape[1] // AHEAD
    pooled = tf.reshape(tf.matmul(weight, values, transpose_b=True), [-1, HEADS * kinds, SECONDS, AHEAD // SECONDS])
    return tf.reshape(tf.transpose(pooled, [0, 2, 1, 3]), [-1, HEADS * kinds * AHEAD // SECONDS])
