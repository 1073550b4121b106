"""What the folded network reads from a history. Nothing here depends on absolute yaw.

An ONNX operator costs a lone request about half a microsecond however small it is, so linear steps are
gathered into products with constant matrices.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tilehalo.geometry.sphere import Floats
from tilehalo.timing import FUTURE, PAST

# Yaws are subtracted in a matrix product, which a GPU would otherwise round to ten bits.
tf.config.experimental.enable_tensor_float_32_execution(False)

RADIAN = np.pi / 180
FOLD = 5
"""Samples per LSTM step."""
MOVES = PAST - 1
SAMPLE_FEATURES = 7
KINEMATICS = 12
"""Statistics in each latent."""
LINEAR_FROM_DEG = 30.0
"""They are on a log scale below this, and on a linear one above, where a snap turn must differ from a wild jump."""
KINEMATIC_UNIT, KINEMATIC_MIDDLE = 1.5, 2.0
"""They bring those statistics to about -2 to 2."""
NOISE_FLOOR_DEG = 0.1
"""Moves much smaller than this are a tracker's noise, and all look alike."""
PITCH_GAIN = 2 * RADIAN
"""From degrees of pitch to an input of about unit size."""
KNOTS = (2, 5, 8, 11, 14, 18, 21, 25)
"""The steps at which the small heads write a path. Straight lines join them."""


class Motion(NamedTuple):
    """Each (batch, MOVES), for the samples after the first."""

    right: tf.Tensor
    up: tf.Tensor
    """The move that ended at the sample, in degrees on the tangent plane."""
    turn: tf.Tensor
    """The same move's change of yaw."""
    sin_yaw: tf.Tensor
    cos_yaw: tf.Tensor
    """Relative to the last pose."""
    pitch_deg: tf.Tensor


def wrap_deg(yaw_deg: tf.Tensor) -> tf.Tensor:
    return yaw_deg - 360 * tf.round(yaw_deg * (1 / 360))


def swell(raw: tf.Tensor) -> tf.Tensor:
    """Degrees from a linear output: fine near zero, for a still viewer, yet quick to reach a half turn."""
    return raw * (tf.abs(raw) * 8 + 4)


_TO_STEPS = np.array([np.interp(range(1, FUTURE + 1), (0, *KNOTS), (0, *row)) for row in np.eye(len(KNOTS))], "f")


def to_steps(at_knots: tf.Tensor) -> tf.Tensor:
    """(..., FUTURE) from (..., len(KNOTS)), starting from zero."""
    return tf.reshape(tf.reshape(at_knots, [-1, len(KNOTS)]) @ _TO_STEPS, [-1, *at_knots.shape[1:-1], FUTURE])


def _linear_maps() -> tuple[Floats, Floats]:
    """From a flattened history to its turns, its rises and its pitches; and to the angles whose cosines are needed."""
    yaw, pitch = np.eye(2 * PAST)[:, ::2], np.eye(2 * PAST)[:, 1::2]
    from_now = yaw[:, 1:] - yaw[:, -1:]
    moves = np.hstack([np.diff(yaw), np.diff(pitch), pitch[:, 1:]])
    return moves.astype(np.float32), np.hstack([from_now, from_now, pitch[:, 1:]]).astype(np.float32)


_MOVES, _ANGLES = _linear_maps()
_TO_SINE = np.repeat(np.array([-np.pi / 2, 0, 0], np.float32), MOVES)


def motion(history_deg: tf.Tensor) -> Motion:
    flat = tf.reshape(history_deg, [-1, 2 * PAST])
    turn, up, pitch_deg = tf.split(flat @ _MOVES, 3, 1)
    sin_yaw, cos_yaw, cos_pitch = tf.split(tf.cos(flat @ (_ANGLES * RADIAN) + _TO_SINE), 3, 1)
    turn = wrap_deg(turn)
    return Motion(turn * cos_pitch, up, turn, sin_yaw, cos_yaw, pitch_deg)


def _reached(length: tf.Tensor, reach: Floats) -> tf.Tensor:
    """1 where the history is longer than `reach`, else 0."""
    return tf.cast(length > reach, tf.float32)


class Sample(NamedTuple):
    """The encoder's inputs for one sample."""

    right: Any
    up: Any
    log_speed: Any
    sin_yaw: Any
    cos_yaw: Any
    pitch: Any
    real: Any
    """1, or 0 where the history does not reach back this far."""


# Each input is brought to about unit size, and to zero for a head at rest.
SAMPLE_GAINS = Sample(right=0.4, up=0.8, log_speed=0.5, sin_yaw=1, cos_yaw=-1, pitch=PITCH_GAIN, real=1)
SAMPLE_BIASES = Sample(right=0, up=0, log_speed=0, sin_yaw=0, cos_yaw=1, pitch=0, real=0)
LEAST_SPEED_DEG = 0.05


def samples(m: Motion, length: tf.Tensor) -> tf.Tensor:
    """(batch, MOVES / FOLD, FOLD * SAMPLE_FEATURES): the encoder's input, a second at a time."""
    speed = tf.sqrt(m.right * m.right + m.up * m.up) + LEAST_SPEED_DEG
    root = tf.sqrt(speed)  # speeds span four decades
    real = _reached(length, np.arange(MOVES, 0, -1, dtype=np.float32))
    sample = Sample(m.right / root, m.up / root, tf.math.log(speed), m.sin_yaw, m.cos_yaw, m.pitch_deg, real)
    gains, biases = (np.repeat(np.array(each, np.float32), MOVES) for each in (SAMPLE_GAINS, SAMPLE_BIASES))
    stacked = tf.reshape(tf.concat(list(sample), 1) * gains + biases, [-1, SAMPLE_FEATURES, MOVES])
    return tf.reshape(tf.transpose(stacked, [0, 2, 1]), [-1, MOVES // FOLD, FOLD * SAMPLE_FEATURES])


def _filter(taps: tuple[int, ...]) -> tuple[Floats, Floats]:
    """A causal filter over the moves as a matrix, and the history length past which each output is whole."""
    matrix = np.sum([tap * np.eye(MOVES, k=lag) for lag, tap in enumerate(taps)], axis=0)
    reach = np.arange(MOVES, 0, -1) + len(taps) - 1
    return matrix.astype(np.float32), np.where(reach > MOVES, PAST, reach).astype(np.float32)


# Velocity, acceleration, jerk, and the sum of two moves, which an oscillation cancels.
_FILTERS, _REACH = (np.hstack(part) for part in zip(*map(_filter, [(1,), (1, -1), (1, -2, 1), (1, 1)]), strict=True))


def kinematics(m: Motion, length: tf.Tensor) -> tf.Tensor:
    """(batch, 2, KINEMATICS): the typical, mean and largest size of eight series of the motion.

    h gets the four filters' magnitudes, and c the velocity and acceleration of yaw and of pitch. They describe
    motion and judge nothing: what is ordinary is for the marginal to learn.
    """
    right, up = (tf.square(moves @ (_FILTERS / NOISE_FLOOR_DEG)) for moves in (m.right, m.up))
    per_axis = 2 * MOVES
    turn = tf.square(m.turn @ (_FILTERS[:, :per_axis] / NOISE_FLOOR_DEG))
    sizes = tf.sqrt(tf.concat([right + up, turn, up[:, :per_axis]], 1))
    whole = _reached(length, np.hstack([_REACH, _REACH[:per_axis], _REACH[:per_axis]]))
    series = tf.reshape(sizes * whole + 1, [-1, 2, 4, MOVES])
    weight = tf.reshape(whole + 1e-9, [-1, 2, 4, MOVES])  # a series with no whole output averages its padding of ones
    weight /= tf.reduce_sum(weight, 3, keepdims=True)
    typical = tf.reduce_sum(tf.math.log(series) * weight, 3)
    mean_and_largest = tf.concat([tf.reduce_sum(series * weight, 3), tf.reduce_max(series, 3)], 2)
    logs = tf.concat([typical, tf.math.log(mean_and_largest)], 2)
    return (logs + tf.exp(logs) * (NOISE_FLOOR_DEG / LINEAR_FROM_DEG)) * (1 / KINEMATIC_UNIT) - KINEMATIC_MIDDLE
