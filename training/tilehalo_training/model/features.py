"""What the folded network reads from a history. Nothing here depends on absolute yaw.

Each feature is written so that it exports as a few whole-array ONNX operators.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tilehalo.sphere import Floats
from tilehalo.timing import PAST

RADIAN = np.pi / 180
FOLD = 5
"""Samples per LSTM step."""
MOVES = PAST - 1
SAMPLE_FEATURES = 7
KINEMATICS = 12
"""Statistics in each latent."""
NOISE_FLOOR_DEG = 0.1
"""Moves much smaller than this are a tracker's noise, and all look alike."""


class Motion(NamedTuple):
    """Each (batch, MOVES): the move that ended at a sample, in degrees on the tangent plane."""

    right: tf.Tensor
    up: tf.Tensor
    yaw_rad: tf.Tensor
    """Relative to the last pose."""
    pitch_rad: tf.Tensor
    valid: tf.Tensor


def wrap_deg(yaw_deg: tf.Tensor) -> tf.Tensor:
    return yaw_deg - 360 * tf.floor(yaw_deg * (1 / 360) + 0.5)


def motion(history_deg: tf.Tensor, length: tf.Tensor) -> Motion:
    """From (batch, PAST, 2) and (batch, 1)."""
    angles = tf.reshape(tf.transpose(history_deg, [0, 2, 1]), [-1, 2 * PAST])
    yaw, pitch = angles[:, 1:PAST], angles[:, PAST + 1 :]
    pitch_rad = pitch * RADIAN
    return Motion(
        right=wrap_deg(yaw - angles[:, :MOVES]) * tf.cos(pitch_rad),
        up=pitch - angles[:, PAST:-1],
        yaw_rad=(yaw - angles[:, MOVES:PAST]) * RADIAN,
        pitch_rad=pitch_rad,
        valid=tf.clip_by_value(length - np.arange(MOVES, 0, -1, dtype=np.float32), 0, 1),
    )


def samples(m: Motion) -> tf.Tensor:
    """(batch, MOVES / FOLD, FOLD * SAMPLE_FEATURES): the encoder's input, a second at a time."""
    speed = tf.sqrt(m.right * m.right + m.up * m.up) + 0.05
    squash = 0.4 / tf.sqrt(speed)  # speeds span four decades
    features = [
        m.right * squash,
        m.up * squash * 2,
        tf.math.log(speed) * 0.5,
        tf.sin(m.yaw_rad),
        1 - tf.cos(m.yaw_rad),
        m.pitch_rad * 2,
        m.valid,
    ]
    stacked = tf.reshape(tf.concat(features, 1), [-1, SAMPLE_FEATURES, MOVES])
    return tf.reshape(tf.transpose(stacked, [0, 2, 1]), [-1, MOVES // FOLD, FOLD * SAMPLE_FEATURES])


def _filter(taps: tuple[int, ...]) -> tuple[Floats, Floats]:
    """A causal filter over the moves as a matrix, and the history length past which each output is whole."""
    matrix = np.sum([tap * np.eye(MOVES, k=lag) for lag, tap in enumerate(taps)], axis=0)
    reach = np.arange(MOVES, 0, -1) + len(taps) - 1
    return matrix.astype(np.float32), np.where(reach > MOVES, PAST, reach).astype(np.float32)


# Velocity, acceleration, jerk, and the sum of two moves, which an oscillation cancels.
_FILTERS, _REACH = (np.hstack(part) for part in zip(*map(_filter, [(1,), (1, -1), (1, -2, 1), (1, 1)]), strict=True))


def kinematics(m: Motion, length: tf.Tensor) -> tf.Tensor:
    """(batch, 2, KINEMATICS): the typical, mean and largest size of eight series of the motion, on a log scale.

    h gets the four filters' magnitudes, and c the velocity and acceleration along each axis. They describe
    motion and judge nothing: what is ordinary is for the marginal to learn.
    """
    right, up = m.right @ _FILTERS, m.up @ _FILTERS
    per_axis = 2 * MOVES
    sizes = tf.concat([tf.sqrt(right * right + up * up), tf.abs(right[:, :per_axis]), tf.abs(up[:, :per_axis])], 1)
    whole = tf.clip_by_value(length - np.hstack([_REACH, _REACH[:per_axis], _REACH[:per_axis]]), 0, 1)
    series = tf.reshape(sizes * whole * (1 / NOISE_FLOOR_DEG), [-1, 8, MOVES])
    count = tf.maximum(tf.reduce_sum(tf.reshape(whole, [-1, 8, MOVES]), 2), 1)
    moments = [
        tf.reduce_sum(tf.math.log(series + 1), 2) / count,
        tf.math.log(tf.reduce_sum(series, 2) / count + 1),
        tf.math.log(tf.reduce_max(series, 2) + 1),
    ]
    by_latent = tf.concat([tf.reshape(moment, [-1, 2, 4]) for moment in moments], 2)
    return by_latent * (1 / 1.5) - 2
