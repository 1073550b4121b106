"""A classifier of the cell of the sphere that the head will be in, with Kendall and Gal's noise on the logits."""

import keras
import numpy as np
import tensorflow as tf

from tilehalo.timing import PAST
from tilehalo_training.data.windows import Batch
from tilehalo_training.model.attention import SECONDS
from tilehalo_training.model.encoder import FoldedEncoder
from tilehalo_training.model.features import FOLD, RADIAN
from tilehalo_training.model.losses import great_circle_rad
from tilehalo_training.presets import Preset

COLUMNS, ROWS = 8, 3
"""Cells of equal area. The encoder knows no absolute yaw, so column 0 is centred on the last pose."""
CELLS = COLUMNS * ROWS
NOISE_DRAWS = 10
HIDDEN = 96
_CENTRES_DEG = np.array(
    [(c * 360 / COLUMNS, np.degrees(np.arcsin((2 * r + 1) / ROWS - 1))) for r in range(ROWS) for c in range(COLUMNS)],
    np.float32,
)


def _each_second(history_deg: tf.Tensor, future_deg: tf.Tensor) -> tf.Tensor:
    """(batch, SECONDS, 2): the pose at the end of each second, with yaw from the last pose's."""
    return future_deg[:, FOLD - 1 :: FOLD] - history_deg[:, -1:] * np.array([1, 0], np.float32)


def true_cells(history_deg: tf.Tensor, future_deg: tf.Tensor) -> tf.Tensor:
    """(batch, SECONDS), numbered row by row from the bottom."""
    yaw_deg, pitch_deg = tf.unstack(_each_second(history_deg, future_deg), axis=2)
    column = tf.floor(yaw_deg * (COLUMNS / 360) + 0.5) % COLUMNS
    row = tf.minimum(tf.floor((tf.sin(pitch_deg * RADIAN) + 1) * (ROWS / 2)), ROWS - 1)
    return tf.cast(row * COLUMNS + column, tf.int32)


def log_chances(logits: tf.Tensor, sd: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """The logarithm of the mean softmax over draws of Gaussian noise on the logits."""
    noisy = logits + sd * tf.random.stateless_normal((NOISE_DRAWS, *logits.shape), seed)
    return tf.reduce_logsumexp(tf.nn.log_softmax(noisy), 0) - np.log(NOISE_DRAWS)


class CellNetwork(keras.layers.Layer):  # type: ignore[misc]
    """Has what `optimise` asks of a network. `learned_spread` turns the noise on."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset, self.marginals = preset, ()
        self.encoder = FoldedEncoder(preset)
        self.hidden = keras.layers.Dense(HIDDEN, "relu")
        self.head = keras.layers.Dense(2 * SECONDS * CELLS)
        self.built = True
        self.predict(tf.zeros((1, PAST, 2)), tf.ones((1, 1)), None)  # one pass creates the layers' weights

    def predict(self, history_deg: tf.Tensor, length: tf.Tensor, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits and the log chances, each (batch, SECONDS, CELLS). Without a `seed`, nothing is dropped."""
        latents = tf.reshape(self.encoder(history_deg, length).mean, [-1, 2 * self.encoder.size])
        hidden = self.hidden(tf.concat([latents, history_deg[:, -1, 1:] * (2 * RADIAN)], 1))
        if seed is not None and self.preset.dropout:
            hidden = tf.nn.experimental.stateless_dropout(hidden, self.preset.dropout, seed + 1)
        logits, raw_sd = tf.unstack(tf.reshape(self.head(hidden), [-1, 2, SECONDS, CELLS]), axis=1)
        if not self.preset.learned_spread:
            return logits, tf.nn.log_softmax(logits)
        return logits, log_chances(logits, tf.nn.softplus(raw_sd), tf.constant([0, 0]) if seed is None else seed)

    def loss(self, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Each window's negative log likelihood, and the error in radians of its likeliest cells' centres."""
        _, log_chance = self.predict(batch.history_deg, batch.length, seed)
        truth = tf.one_hot(true_cells(batch.history_deg, batch.future_deg), CELLS)
        centres_deg = tf.gather(_CENTRES_DEG, tf.argmax(log_chance, 2))
        error_rad = great_circle_rad(centres_deg, _each_second(batch.history_deg, batch.future_deg))
        return -tf.reduce_mean(tf.reduce_sum(truth * log_chance, 2), 1), tf.reduce_mean(error_rad, 1)
