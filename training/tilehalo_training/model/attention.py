"""What the audience says to this viewer: attention over its members, in the viewer's frame.

Members stay on the last axis throughout, where ONNX Runtime vectorises. An absent member's direction is all zeros, and
changes nothing, so that axis can be of any length.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tilehalo.geometry.sphere import Floats
from tilehalo.inference.looks import FUTURE_STEPS, NOW, PAST_STEPS
from tilehalo.request.memory import TRAIL_STEPS
from tilehalo.store.blocks import UNIT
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


class Scene(NamedTuple):
    """The viewer and the members, turned so that the viewer's yaw is now zero."""

    viewer: tf.Tensor
    """(batch, 3, OLD + LAGS), with zeros where the history does not reach."""
    past: tf.Tensor
    """(batch, 3, OLD + LAGS, members)"""
    ahead: tf.Tensor
    """(batch, 3 * AHEAD, members)"""
    were_present: tf.Tensor
    """(batch, OLD + LAGS, members)"""
    will_be_present: tf.Tensor
    """(batch, AHEAD, members)"""
    nearness: tf.Tensor
    """(batch, OLD + LAGS, members)"""


def _angles() -> tuple[Floats, Floats]:
    """From a flattened history to angles, and their phases, so that one cosine gives all that `_viewer` needs."""
    yaw, pitch = (np.eye(2 * PAST)[:, axis::2][:, np.array(PAST_STEPS) - 1] for axis in (0, 1))
    now, fixed, to_sine = yaw[:, -1:], 0 * yaw, -np.pi / 2
    of_pitch = [(pitch, 0), (pitch, 0), (pitch, to_sine)]
    of_yaw = [(yaw - now, 0), (yaw - now, to_sine), (fixed, 0)]
    zero, one = (0 * now, to_sine), (0 * now, 0)
    turn = [(now, 0), (now, to_sine), zero, (-now, to_sine), (now, 0), zero, zero, zero, one]
    matrices, phases = zip(*of_pitch, *of_yaw, *turn, strict=True)
    widths = [matrix.shape[1] for matrix in matrices]
    return (np.hstack(matrices) * RADIAN).astype(np.float32), np.repeat(phases, widths).astype(np.float32)


_ANGLES, _PHASES = _angles()


def _viewer(history_deg: tf.Tensor, length: tf.Tensor, trail: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`Scene.viewer`, and the rotation into its frame, (batch, 3, 3)."""
    cosines = tf.cos(tf.reshape(history_deg, [-1, 2 * PAST]) @ _ANGLES + _PHASES)
    of_pitch, of_yaw, turn = tf.split(cosines, [3 * LAGS, 3 * LAGS, 9], 1)
    reached = tf.cast(length > -np.tile(PAST_STEPS, 3).astype(np.float32), tf.float32)
    turn = tf.reshape(turn, [-1, 3, 3])
    return tf.concat([turn @ trail, tf.reshape(of_pitch * of_yaw * reached, [-1, 3, LAGS])], 2), turn


def _flat(directions: tf.Tensor) -> tf.Tensor:
    """(batch, 3 * steps, members) from (batch, 3, steps, members)."""
    return tf.reshape(directions, [-1, 3 * directions.shape[2], tf.shape(directions)[3]])


def _scene(history_deg: tf.Tensor, length: tf.Tensor, trail: tf.Tensor, looks: tf.Tensor) -> Scene:
    viewer, turn = _viewer(history_deg, length, trail)
    by_axis = tf.reshape(tf.cast(looks, tf.float32), [tf.shape(looks)[0], 3, -1])
    members = tf.ensure_shape(tf.reshape((turn * (1 / UNIT)) @ by_axis, tf.shape(looks)), looks.shape)
    present = tf.minimum(tf.reduce_sum(tf.abs(members), 1) * 2, 1)
    past, ahead = tf.split(members, [NOW + 1, AHEAD], 2)
    cosine = tf.reduce_sum(past * viewer[..., None], 1)
    nearness = tf.exp(cosine * SHARPNESS - SHARPNESS)
    were_present, will_be_present = tf.split(present, [NOW + 1, AHEAD], 1)
    return Scene(viewer, past, _flat(ahead), were_present, will_be_present, nearness)


def _following(scene: Scene, informing: tf.Tensor) -> list[tf.Tensor]:
    """Each (batch, OLD + LAGS): how near this viewer has been to the audience, beside how near it keeps to itself."""
    each = tf.transpose(informing, [0, 2, 1])
    count = tf.squeeze(scene.were_present @ each, 2)
    known = tf.minimum(count, 1) * tf.reduce_sum(tf.square(scene.viewer), 1)
    count = tf.maximum(count, 1)
    near = tf.squeeze(scene.nearness @ each, 2) / count
    total = tf.reshape(_flat(scene.past) @ each, [-1, 3, NOW + 1])
    agreement = tf.reduce_sum(tf.square(total), 1) / tf.square(count)
    return [known, known * (0.5 * tf.math.log(near + 0.01) + 1), known * agreement]


class Attention(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.from_member = self.add_weight((HIDDEN, 3 * (LAGS + AHEAD) + (LAGS + 1) + (OLD + LAGS)))
        self.from_viewer = keras.layers.Dense(HIDDEN)
        self.to_score = self.add_weight((HEADS, HIDDEN))
        self.overall = keras.layers.Dense(OVERALL, "relu")
        self.to_trust = keras.layers.Dense(SUMMARY, "sigmoid")
        self.by_second = keras.layers.Dense(2 * SUMMARY)
        self.to_seconds = keras.layers.Dense(2 * SUMMARY, use_bias=False)
        self.to_summary = keras.layers.Dense(SUMMARY)

    def call(self, history_deg: tf.Tensor, length: tf.Tensor, trail: tf.Tensor, looks: tf.Tensor) -> tf.Tensor:
        """With looks (batch, 3, len(STEPS), members), gives (batch, SECONDS, SUMMARY)."""
        scene = _scene(history_deg, length, trail, looks)
        informing = tf.reduce_max(scene.will_be_present, 1, keepdims=True)  # (batch, 1, members)
        own = tf.reshape(scene.viewer, [-1, 3 * (NOW + 1)])
        scores = tf.exp(self._scores(scene, own)) * informing  # (batch, heads, members)
        mass = tf.reduce_sum(scores, 2) + 1e-3
        weight = scores / mass[..., None]
        count = tf.reduce_sum(informing, 2)
        about = [
            tf.reshape(tf.matmul(weight, scene.past[:, :, NOW], transpose_b=True), [-1, HEADS * 3]),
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
        recent = scene.past[:, :, OLD:]
        apart = recent - scene.viewer[:, :, OLD:, None]
        drift = (apart[:, :, -1:] - apart[:, :, -3:-2]) * 2
        gaps = tf.sqrt(tf.reduce_sum(tf.square(tf.concat([apart, drift], 2)), 1) + 1e-4)
        hidden = self.from_member @ tf.concat([_flat(recent), scene.ahead, gaps, scene.nearness], 1)
        hidden = tf.nn.relu(hidden + self.from_viewer(own)[..., None])
        return tf.clip_by_value(self.to_score @ hidden, -MOST_SCORE, MOST_SCORE)

    def _summary(self, pooled: tf.Tensor, overall: tf.Tensor) -> tf.Tensor:
        hidden = tf.reshape(self.by_second(pooled), [-1, SECONDS, 2 * SUMMARY]) + self.to_seconds(overall)[:, None]
        return tf.reshape(self.to_summary(tf.reshape(tf.nn.relu(hidden), [-1, 2 * SUMMARY])), [-1, SECONDS, SUMMARY])


def _pooled(scene: Scene, weight: tf.Tensor) -> tf.Tensor:
    """(batch * SECONDS, …): where each head's members look in each second, and how many of them are still there."""
    x, y = scene.ahead[:, :AHEAD], scene.ahead[:, AHEAD : 2 * AHEAD]
    # The second harmonic of yaw tells an audience split between two places from one that is spread out.
    values = tf.concat([scene.ahead, x * x - y * y, 2 * x * y, scene.will_be_present], 1)
    kinds, each_second = values.shape[1] // AHEAD, AHEAD // SECONDS * HEADS
    pooled = tf.reshape(tf.matmul(values, weight, transpose_b=True), [-1, kinds, SECONDS, each_second])
    return tf.reshape(tf.transpose(pooled, [0, 2, 1, 3]), [-1, kinds * each_second])
