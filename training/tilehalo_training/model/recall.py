"""What the decoder reads from the memory's sums: means, turned so that the viewer's yaw is now zero."""

import numpy as np
import tensorflow as tf

from tilehalo.request.memory import COLUMNS, HARMONICS, SHAPE
from tilehalo_training.model.features import RADIAN

PRIOR_TICKS = 0.01
"""Added to every count, so that an empty memory gives zeros."""
STILL = 0.003
"""A distance, in radians, too small to tell from rest."""
POSTURE_GAINS = np.array([3, 6, 15], np.float32)
"""They bring the height, its square and the turn to about the size of the other inputs."""


def recall(memory: tf.Tensor, pose_deg: tf.Tensor) -> tf.Tensor:
    """(batch, features), from memory (batch, *SHAPE) and the last pose (batch, 2)."""
    ticks, cos, sin, measured, distance, root_distance, posture = tf.split(memory, list(COLUMNS), 2)
    angle = tf.reshape(pose_deg[:, :1] * (np.arange(1, HARMONICS + 1, dtype=np.float32) * RADIAN), [-1, 1, HARMONICS])
    cos_now, sin_now = (part(angle) / (ticks + PRIOR_TICKS) for part in (tf.cos, tf.sin))
    share = 1 / (measured + PRIOR_TICKS)
    known = measured * share
    features = [
        cos * cos_now + sin * sin_now,
        sin * cos_now - cos * sin_now,
        (0.6 * tf.math.log(distance * share + STILL) + 1.3) * known,
        root_distance * share * 2,
        posture * share[..., :1] * POSTURE_GAINS,
        0.3 * tf.math.log(tf.concat([ticks, measured[..., -1:]], 2) + 1),
    ]
    return tf.reshape(tf.concat(features, 2), [-1, SHAPE[0] * sum(part.shape[2] for part in features)])
