"""The network of Bell (2021), 3.2.1 and C.1.2: absolute positions in, and one move per LSTM step out.

The layers and the loss are the thesis's. The first weights are not: from Keras's own, the network spends thousands of
steps at the error of holding still.
"""

import keras
import numpy as np
import tensorflow as tf

from tilehalo.geometry.mixture import OFFSET_UNIT_DEG, SCALE_UNIT_DEG
from tilehalo.geometry.sphere import Floats
from tilehalo.request.schema import MAX_SAMPLES
from tilehalo.timing import FUTURE, PAST
from tilehalo_training.data.windows import Batch
from tilehalo_training.model.encoder import lstm
from tilehalo_training.model.features import wrap_deg
from tilehalo_training.model.latents import Densities, Marginal, Posterior, rate
from tilehalo_training.model.losses import great_circle_rad
from tilehalo_training.presets import Preset

PICTURE_DEG = np.array([360, 180], np.float32)
MIDDLE = 0.5
"""Of the picture, across which the network's positions run from 0 to 1."""
ENCODER_GAIN, DECODER_GAIN = 10.0, 3.0
"""The spread of each LSTM's first input weights. A step's move is about 0.02 of the picture, and must be felt."""
FIRST_SIZE_LOGIT = -3.0
"""Moves start small, as 25 of them add up, and so does each jolt that the optimiser gives them."""
VARIANCE_DRAWS = 4
LEAST_VARIANCE_DEG2 = 1e-4
LOGISTIC_SCALE = np.sqrt(3) / np.pi
"""A logistic distribution's scale over its standard deviation."""


def _to_picture(angles_deg: tf.Tensor) -> tf.Tensor:
    return angles_deg * (1 / PICTURE_DEG) + MIDDLE


def reoriented(batch: Batch, seed: tf.Tensor) -> Batch:
    """Each window turned to a random yaw, and half of them mirrored. Only the history and the future are changed."""
    for_side, for_turn = tf.unstack(tf.random.stateless_uniform((2, batch.length.shape[0], 1), seed))
    side = tf.where(for_side < 0.5, -1.0, 1.0)

    def moved(angles_deg: tf.Tensor) -> tf.Tensor:
        return tf.stack([wrap_deg(angles_deg[..., 0] * side + 360 * for_turn), angles_deg[..., 1]], 2)

    return batch._replace(history_deg=moved(batch.history_deg), future_deg=moved(batch.future_deg))


def _sensitise(cell: keras.layers.LSTMCell, gain: float) -> None:
    """Give a cell large input weights, and the biases that cancel them at the middle of the picture."""
    cell.kernel.assign(keras.initializers.RandomNormal(stddev=gain)(cell.kernel.shape))
    cell.bias.assign_sub(MIDDLE * tf.reduce_sum(cell.kernel, 0))


class StepwiseEncoder(keras.layers.Layer):  # type: ignore[misc]
    """An LSTM over the last positions, and an affine map from each of its states to a Gaussian."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.size, self.history = preset.latent_size, preset.history
        self.lstm = lstm(preset.encoder_units, return_state=True)
        self.heads = [keras.layers.Dense(2 * self.size) for _ in "hc"]

    def call(self, history_deg: tf.Tensor, length: tf.Tensor) -> Posterior:
        _, *states = self.lstm(_to_picture(history_deg[:, -self.history :]))
        both = tf.stack([head(state) for head, state in zip(self.heads, states, strict=True)], 1)
        return Posterior(both[..., : self.size], tf.nn.softplus(both[..., self.size :] - 5) + 1e-8)


class StepwiseDecoder(keras.layers.Layer):  # type: ignore[misc]
    """Starts from the latents as its states. Each step moves by a size times a direction, and is fed back in."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.cell = keras.layers.LSTMCell(preset.decoder_units)
        self.size = keras.layers.Dense(2, "sigmoid", bias_initializer=keras.initializers.Constant(FIRST_SIZE_LOGIT))
        self.direction = keras.layers.Dense(2, "tanh", kernel_initializer="zeros")

    def call(self, z: tf.Tensor, pose_deg: tf.Tensor) -> tf.Tensor:
        """(batch, FUTURE, 2) offsets. The loop is unrolled into the graph, as a `Loop` operator is slow."""
        start = position = _to_picture(pose_deg)
        states, path = [z[:, 0], z[:, 1]], []
        for _ in range(FUTURE):
            output, states = self.cell(position, states)
            position = position + 0.5 * self.size(output) * self.direction(output)
            path.append(position - start)
        return tf.reshape(tf.concat(path, 1), [-1, FUTURE, 2]) * PICTURE_DEG


class ThesisNetwork(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset = preset
        self.encoder, self.decoder = StepwiseEncoder(preset), StepwiseDecoder(preset)
        self.marginals = [Marginal(self.encoder.size, preset.marginal_components) for _ in "hc"]
        self.built = True
        draws = np.random.default_rng(0).standard_normal((MAX_SAMPLES, 2, preset.latent_size), np.float32)
        self.draws = draws * preset.stochastic

        history = tf.zeros((1, PAST, 2))  # one pass creates the layers' weights
        self.decoder(self.encoder(history, tf.ones((1, 1))).mean, history[:, -1])
        _sensitise(self.encoder.lstm.cell, ENCODER_GAIN)
        _sensitise(self.decoder.cell, DECODER_GAIN)

    def loss(self, batch: Batch, seed: tf.Tensor | None, rate_weight: int = 1) -> tuple[tf.Tensor, tf.Tensor]:
        """Each window's loss, and its mean error in radians. Without a `seed`, the latents are their means."""
        if seed is not None and self.preset.reorient:
            batch = reoriented(batch, seed + 1)
        pose_deg, drawn = batch.history_deg[:, -1], seed is not None and self.preset.stochastic
        posterior = self.encoder(batch.history_deg, batch.length)
        noise = tf.random.stateless_normal(posterior.mean.shape, seed) if drawn else 0.0
        positions_deg = pose_deg[:, None] + self.decoder(posterior.mean + posterior.scale * noise, pose_deg)
        loss = error_rad = tf.reduce_mean(great_circle_rad(positions_deg, batch.future_deg), 1)
        if drawn and rate_weight:
            rates = rate(posterior, noise, self.marginals, Densities.of(self.marginals))
            loss += rate_weight * self.preset.beta * tf.reduce_sum(rates, 1)
        return loss, error_rad

    def _unroll(self, posterior: Posterior, pose_deg: tf.Tensor, draws: Floats) -> tf.Tensor:
        """(batch, draws, FUTURE, 2), with the latents at each of `draws` standard deviations from their means."""
        z = posterior.mean[:, None] + posterior.scale[:, None] * draws
        poses_deg = tf.reshape(tf.tile(pose_deg, [1, len(draws)]), [-1, 2])
        return tf.reshape(self.decoder(tf.reshape(z, [-1, *draws.shape[1:]]), poses_deg), [-1, len(draws), FUTURE, 2])

    def paths(self, posterior: Posterior, pose_deg: tf.Tensor) -> tf.Tensor:
        """(batch, MAX_SAMPLES, FUTURE, 2) offsets, under fixed draws of the latents."""
        return self._unroll(posterior, pose_deg, self.draws)

    def decode(self, posterior: Posterior, pose_deg: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The offset, aleatoric variance, centre, spread and mixture, in the shapes of the decoder's graph.

        The offset is that of the latents' means. The rest all state the variance over a few fixed draws.
        """
        draws = np.concatenate([np.zeros_like(self.draws[:1]), self.draws[:VARIANCE_DRAWS]])
        paths = self._unroll(posterior, pose_deg, draws)
        offset, drawn = paths[:, 0], paths[:, 1:]
        deviations = drawn - tf.reduce_mean(drawn, 1, keepdims=True)
        variance = tf.reduce_mean(tf.square(deviations), [1, 3]) + LEAST_VARIANCE_DEG2
        log_sd, zeros = 0.5 * tf.math.log(variance), tf.zeros_like(variance)
        log_scale = (log_sd + np.log(LOGISTIC_SCALE / SCALE_UNIT_DEG))[..., None]
        mixture = tf.concat([zeros[..., None], offset * (1 / OFFSET_UNIT_DEG), log_scale, log_scale], 2)
        return offset, variance, log_sd + np.log(np.radians(0.5)), zeros + 1, mixture
