"""The parts joined as a preset asks, and the information-bottleneck loss over them."""

import keras
import tensorflow as tf

from tilehalo.inference.looks import no_looks
from tilehalo.timing import PAST
from tilehalo_training.data.windows import Batch
from tilehalo_training.model import losses
from tilehalo_training.model.attention import SECONDS, SUMMARY, Attention
from tilehalo_training.model.decoder import HIDDEN, FoldedDecoder, StepwiseDecoder
from tilehalo_training.model.encoder import FoldedEncoder, StepwiseEncoder
from tilehalo_training.model.features import RADIAN
from tilehalo_training.model.latents import Densities, Marginal, Posterior, log_density
from tilehalo_training.presets import Preset

# The weights of the distortion's terms.
ERROR, LOG_ERROR, VARIANCE, QUANTILES, MIXTURE = 4.0, 0.3, 0.1, 0.3, 0.3
LOG_ERROR_FLOOR_RAD = 0.03


class Network(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset, self.folded = preset, preset.design == "folded"
        self.encoder = (FoldedEncoder if self.folded else StepwiseEncoder)(preset)
        self.decoder = (FoldedDecoder if self.folded else StepwiseDecoder)(preset)
        self.attention = Attention() if self.folded else None
        self.marginals = [Marginal(self.encoder.size, preset.marginal_components) for _ in "hc"]
        self.built = True

        history, length = tf.zeros((1, PAST, 2)), tf.ones((1, 1))  # one pass creates the layers' weights
        posterior = self.encoder(history, length)
        summary = self.summarise(history, length, tf.constant(no_looks(1)))
        self.decoder(posterior, posterior.mean, history[:, -1], summary, tf.ones((2, HIDDEN)))

    def summarise(self, history_deg: tf.Tensor, length: tf.Tensor, looks: tf.Tensor) -> tf.Tensor:
        if self.attention is None:
            return tf.zeros((tf.shape(looks)[0], SECONDS, SUMMARY))
        return self.attention(history_deg, length, looks)

    def rate(self, posterior: Posterior, noise: tf.Tensor | None, densities: Densities) -> tf.Tensor:
        """(batch, 2): log e(z|x) − log m(z) of h and c, at the mean plus `noise` standard deviations."""
        z, log_e = posterior.mean, -tf.reduce_sum(tf.math.log(posterior.scale), 2)
        if noise is not None:
            z, log_e = z + posterior.scale * noise, log_e - 0.5 * tf.reduce_sum(tf.square(noise), 2)
        return log_e - log_density(z, self.marginals, densities)

    def loss(self, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Each window's loss and mean error in radians. Without a `seed`, nothing is drawn or dropped."""
        preset, pose_deg = self.preset, batch.history_deg[:, -1]
        posterior = self.encoder(batch.history_deg, batch.length)
        noise = tf.zeros_like(posterior.mean)
        if seed is not None and preset.stochastic:
            noise = tf.random.stateless_normal(noise.shape, seed)
        z = posterior.mean + posterior.scale * noise
        if self.folded:
            distortion, error_rad = self._distortion(z, batch, seed)
        else:
            positions_deg = pose_deg[:, None] + self.decoder.unroll(z, pose_deg)
            distortion = error_rad = losses.great_circle_rad(positions_deg, batch.future_deg)
        loss = tf.reduce_mean(distortion, 1)
        if preset.stochastic and seed is not None:
            loss += preset.beta * tf.reduce_sum(self.rate(posterior, noise, Densities.of(self.marginals)), 1)
        return loss, tf.reduce_mean(error_rad, 1)

    def _distortion(self, z: tf.Tensor, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        history_deg, length, future_deg, looks, emphasis = batch
        pose_deg, watched, emphasis = history_deg[:, -1:], looks.shape[0], emphasis[:, None]
        summary = tf.zeros((z.shape[0] - watched, SECONDS, SUMMARY))
        if watched:
            summary = tf.concat([self.summarise(history_deg[:watched], length[:watched], looks), summary], 0)
        hidden = dropped = self.decoder.features(z, pose_deg[:, 0], summary)
        if seed is not None and self.preset.dropout:
            dropped = tf.nn.experimental.stateless_dropout(hidden, self.preset.dropout, seed + 1)
        prediction = self.decoder.predict(hidden, dropped)
        error_rad = losses.great_circle_rad(pose_deg + prediction.offset, future_deg)
        # A short history cannot tell a calm viewer from a restless one, and guessing restless costs the calm more.
        distortion = ERROR * emphasis * tf.where(length < PAST, emphasis, 1) * error_rad
        if self.preset.learned_spread:
            # The spreads describe the error and must not move the position to make themselves right.
            fixed_rad = tf.stop_gradient(error_rad)
            distortion += LOG_ERROR * tf.math.log(error_rad + LOG_ERROR_FLOOR_RAD)
            distortion += VARIANCE * emphasis**2 * losses.gaussian_nll(fixed_rad / RADIAN, prediction.aleatoric)
            distortion += QUANTILES * losses.pinball(fixed_rad, prediction.centre, prediction.spread)
            distortion += MIXTURE * emphasis * losses.mixture_nll(future_deg - pose_deg, prediction.mixture)
        return distortion, error_rad
