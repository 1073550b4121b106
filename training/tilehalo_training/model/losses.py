"""The parts of the distortion. Angles are (batch, FUTURE, 2) degrees, and each loss is (batch, FUTURE)."""

import numpy as np
import tensorflow as tf

from tilehalo.geometry import mixture as units
from tilehalo_training.model.features import RADIAN, wrap_deg

# The quantiles of the error that the halo's head learns, and about where each lies in units of its spread.
_LEVELS = np.array([0.5, 0.8, 0.9, 0.97], np.float32)
_STANDARD = np.array([0.0, 0.75, 1.15, 1.65], np.float32)


def great_circle_rad(a_deg: tf.Tensor, b_deg: tf.Tensor) -> tf.Tensor:
    """The haversine form, kept off 0 and 180°, where its gradient is infinite."""
    a, b = a_deg * RADIAN, b_deg * RADIAN
    half = tf.square(tf.sin((a - b) / 2))
    haversine = half[..., 1] + tf.cos(a[..., 1]) * tf.cos(b[..., 1]) * half[..., 0]
    return 2 * tf.asin(tf.sqrt(tf.clip_by_value(haversine, 1e-8, 1 - 1e-5)))


def gaussian_nll(error_deg: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """Kendall and Gal's (2017) aleatoric loss, for each of two tangent axes."""
    return 0.5 * (tf.square(error_deg) / (2 * variance) + tf.math.log(variance))


def pinball(error_rad: tf.Tensor, centre: tf.Tensor, spread: tf.Tensor) -> tf.Tensor:
    """Quantile loss on log tan(error / 2), a scale on which every value is a radius under 180°."""
    score = tf.math.log(tf.tan(error_rad / 2) + 1e-3)
    misses = (score - centre - spread * standard for standard in _STANDARD)
    return tf.add_n([tf.maximum(q * miss, (q - 1) * miss) for q, miss in zip(_LEVELS, misses, strict=True)])


def _log_logistic(offset_deg: tf.Tensor, log_scale: tf.Tensor) -> tf.Tensor:
    distance = tf.abs(offset_deg) * tf.exp(-log_scale)
    return -distance - 2 * tf.math.log1p(tf.exp(-distance)) - log_scale


def mixture_nll(offset_deg: tf.Tensor, mixture: tf.Tensor) -> tf.Tensor:
    """Of the true offsets from the last pose, under the distribution that `tilehalo.geometry.mixture` describes."""
    logits, yaw, pitch, *raw_scales = tf.split(tf.transpose(mixture, [2, 0, 1]), 5)  # each (components, batch, FUTURE)
    low, high = np.log([units.MIN_SCALE_DEG, units.MAX_SCALE_DEG])
    raw_scales = [raw + np.log(units.SCALE_UNIT_DEG) for raw in raw_scales]
    # Clipped in value only, so that a scale past a limit can still be pulled back.
    yaw_scale, pitch_scale = (raw + tf.stop_gradient(tf.clip_by_value(raw, low, high) - raw) for raw in raw_scales)
    past_limit = tf.add_n([tf.square(raw - tf.clip_by_value(raw, low, high)) for raw in raw_scales])
    near = tf.abs(wrap_deg(offset_deg[..., 0] - yaw * units.OFFSET_UNIT_DEG))
    rest = logits + _log_logistic(offset_deg[..., 1] - pitch * units.OFFSET_UNIT_DEG, pitch_scale)
    both_ways = tf.concat([rest + _log_logistic(way, yaw_scale) for way in (near, 360 - near)], 0)
    return tf.reduce_logsumexp(logits, 0) - tf.reduce_logsumexp(both_ways, 0) + 0.1 * tf.reduce_sum(past_limit, 0)
