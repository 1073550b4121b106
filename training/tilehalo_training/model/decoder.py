"""From the latents, the last pose and the audience's summary to the next 25 steps."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tilehalo.geometry.mixture import OFFSET_UNIT_DEG, SCALE_UNIT_DEG
from tilehalo.timing import FUTURE
from tilehalo_training.model.attention import SECONDS, SUMMARY
from tilehalo_training.model.encoder import lstm, to_picture
from tilehalo_training.model.features import FOLD, RADIAN
from tilehalo_training.model.latents import Posterior
from tilehalo_training.presets import Preset

HIDDEN = 96
"""The width of the last hidden layer, which the dropout masks cover."""
THESIS_DRAWS = 4
LOGISTIC_SCALE = np.sqrt(3) / np.pi
"""A logistic distribution's scale over its standard deviation."""


class Prediction(NamedTuple):
    """The decoder graph's outputs. Offsets are yaw and pitch in degrees from the last pose."""

    offset: tf.Tensor
    """(batch, FUTURE, 2)"""
    aleatoric: tf.Tensor
    """(batch, FUTURE) deg²"""
    epistemic: tf.Tensor
    """(batch, FUTURE) deg²"""
    centre: tf.Tensor
    """(batch, FUTURE): the median of log tan(error / 2)."""
    spread: tf.Tensor
    """(batch, FUTURE): the scale of the same."""
    mixture: tf.Tensor
    """(batch, FUTURE, 5 * components), raw: see `tilehalo.geometry.mixture`."""


def _swell(raw: tf.Tensor) -> tf.Tensor:
    """Degrees from a linear output: fine near zero, for a still viewer, yet quick to reach a half turn."""
    return raw * (tf.abs(raw) * 8 + 4)


class FoldedDecoder(keras.layers.Layer):  # type: ignore[misc]
    """Is fed none of its own outputs, so it exports as one fused LSTM."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.components = preset.mixture_components
        self.states = [keras.layers.Dense(preset.decoder_units) for _ in "hc"]
        self.context = keras.layers.Dense(SECONDS * SUMMARY)
        self.lstm = lstm(preset.decoder_units, return_sequences=True)
        self.hidden = keras.layers.Dense(HIDDEN, "relu")
        self.to_offset = self.add_weight((HIDDEN, FOLD * 2), keras.initializers.RandomNormal(stddev=0.01))
        self.to_spread = keras.layers.Dense(FOLD * 2, kernel_initializer="zeros")
        self.to_variance = self.add_weight((3, FUTURE), "zeros", name="log_variance")
        self.to_mixture = keras.layers.Dense(FOLD * 5 * self.components)

    def features(self, z: tf.Tensor, pose_deg: tf.Tensor, audience: tf.Tensor) -> tf.Tensor:
        """(batch * SECONDS, HIDDEN)"""
        known = tf.concat([tf.reshape(z, [-1, 2 * z.shape[2]]), pose_deg[:, 1:] * (2 * RADIAN)], 1)
        inputs = tf.reshape(self.context(known), [-1, SECONDS, SUMMARY]) + audience
        outputs = self.lstm(inputs, initial_state=[state(known) for state in self.states])
        return self.hidden(tf.reshape(tf.concat([outputs, audience], 2), [-1, self.lstm.units + SUMMARY]))

    def call(
        self, posterior: Posterior, noise: tf.Tensor, pose_deg: tf.Tensor, audience: tf.Tensor, masks: tf.Tensor
    ) -> Prediction:
        """`masks` is (draws, HIDDEN): the fixed dropout masks whose disagreement is the epistemic variance."""
        hidden = self.features(posterior.mean + posterior.scale * noise, pose_deg, audience)
        # Masking a linear layer's input is masking its weights, so all draws share one product.
        draws = masks.shape[0]
        spread_out = np.repeat(np.eye(draws, dtype=np.float32), FOLD * 2, axis=1)
        masked = tf.matmul(masks, spread_out, transpose_a=True) * tf.tile(self.to_offset, [1, draws])
        offsets = _swell(hidden @ masked)
        average = np.tile(np.eye(FOLD * 2, dtype=np.float32), (draws, 1)) / draws
        deviations = offsets @ (np.eye(len(average), dtype=np.float32) - average @ average.T * draws)
        epistemic = tf.square(deviations) @ (average.reshape(-1, FOLD, 2).mean(2) * draws / (draws - 1))
        return self.predict(hidden, hidden)._replace(epistemic=tf.reshape(epistemic, [-1, FUTURE]))

    def predict(self, hidden: tf.Tensor, dropped: tf.Tensor) -> Prediction:
        spreads = tf.clip_by_value(self.to_spread(hidden), -12, 8)
        centre, spread = (tf.reshape(part, [-1, FUTURE]) for part in tf.split(spreads, 2, 1))
        centre, spread = centre - 2, tf.sigmoid(spread) * 2
        # A few wild errors rule the Gaussian loss, and a free head would learn them by heart.
        level, slope, tail = tf.unstack(self.to_variance)
        log_variance = (4 * level + 8) + (slope + 1) * tf.stop_gradient(centre) + tail * tf.stop_gradient(spread)
        return Prediction(
            offset=tf.reshape(_swell(dropped @ self.to_offset), [-1, FUTURE, 2]),
            aleatoric=tf.exp(log_variance),
            epistemic=None,
            centre=centre,
            spread=spread,
            mixture=tf.reshape(self.to_mixture(hidden), [-1, FUTURE, 5 * self.components]),
        )


class StepwiseDecoder(keras.layers.Layer):  # type: ignore[misc]
    """Bell (2021), C.1.2: each step moves by a size times a direction, and is fed back in."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.cell = keras.layers.LSTMCell(preset.decoder_units)
        self.size = keras.layers.Dense(2, "sigmoid")
        self.direction = keras.layers.Dense(2, "tanh")
        draws = np.random.default_rng(0).standard_normal((THESIS_DRAWS, 2, preset.latent_size))
        self.draws = np.concatenate([np.zeros_like(draws[:1]), draws * preset.stochastic]).astype(np.float32)

    def unroll(self, z: tf.Tensor, pose_deg: tf.Tensor) -> tf.Tensor:
        """(batch, FUTURE, 2) offsets. The loop is unrolled into the graph, as a `Loop` operator is slow."""
        start = position = to_picture(pose_deg)
        states, path = [z[:, 0], z[:, 1]], []
        for _ in range(FUTURE):
            output, states = self.cell(position, states)
            position = position + 0.5 * self.size(output) * self.direction(output)
            path.append(position - start)
        return tf.reshape(tf.concat(path, 1), [-1, FUTURE, 2]) * np.array([360, 180], np.float32)

    def call(
        self, posterior: Posterior, noise: tf.Tensor, pose_deg: tf.Tensor, audience: tf.Tensor, masks: tf.Tensor
    ) -> Prediction:
        """Every spread is the variance over fixed draws of the latents. It reads neither audience nor masks."""
        copies = len(self.draws)
        z = posterior.mean[:, None] + posterior.scale[:, None] * (noise[:, None] + self.draws)
        poses = tf.reshape(tf.tile(pose_deg, [1, copies]), [-1, 2])
        paths = tf.reshape(self.unroll(tf.reshape(z, [-1, *self.draws.shape[1:]]), poses), [-1, copies, FUTURE, 2])
        offset, drawn = paths[:, 0], paths[:, 1:]
        variance = tf.reduce_mean(tf.square(drawn - tf.reduce_mean(drawn, 1, keepdims=True)), [1, 3]) + 1e-4
        log_sd = 0.5 * tf.math.log(variance)
        log_scale = (log_sd + np.log(LOGISTIC_SCALE / SCALE_UNIT_DEG))[..., None]
        zeros = tf.zeros_like(variance)
        return Prediction(
            offset=offset,
            aleatoric=variance,
            epistemic=zeros,
            centre=log_sd + np.log(RADIAN / 2),
            spread=zeros + 1,
            mixture=tf.concat([zeros[..., None], offset * (1 / OFFSET_UNIT_DEG), log_scale, log_scale], 2),
        )
