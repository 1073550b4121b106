"""The served network's parts, joined, and the information-bottleneck loss over them."""

import keras
import numpy as np
import tensorflow as tf

from tilehalo.inference.looks import no_looks
from tilehalo.request.memory import PLACES, SPANS_S, TRAIL_STEPS, blank
from tilehalo.timing import PAST
from tilehalo_training.data.windows import Batch
from tilehalo_training.model import losses
from tilehalo_training.model.attention import SECONDS, SUMMARY, Attention
from tilehalo_training.model.decoder import FoldedDecoder, Prediction
from tilehalo_training.model.encoder import FoldedEncoder
from tilehalo_training.model.ensemble import Ensemble
from tilehalo_training.model.features import RADIAN
from tilehalo_training.model.latents import Densities, Marginal, rate
from tilehalo_training.model.sampler import Sampler
from tilehalo_training.presets import Preset

# The weights of the distortion's terms.
ERROR, LOG_ERROR, VARIANCE, QUANTILES, MIXTURE, PATHS = 4.0, 0.3, 0.1, 0.3, 0.3, 1.5
LOG_ERROR_FLOOR_RAD = 0.03
CAUTION = {"short": 2.15, "recent": 1.05, "remembered": 0.7}
"""The power of a source's emphasis, by how much of the viewing is known.

With little, a calm viewer cannot be told from a restless one, and guessing restless costs the calm more.
"""


def _caution(batch: Batch) -> tf.Tensor:
    ticks = batch.memory[:, SPANS_S.index(np.inf), PLACES : PLACES + 1] + 1
    return tf.where(ticks < PAST, CAUTION["short"], tf.where(ticks > PAST, CAUTION["remembered"], CAUTION["recent"]))


class Network(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset = preset
        self.encoder, self.attention = FoldedEncoder(preset), Attention()
        self.decoder, self.sampler = FoldedDecoder(preset), Sampler()
        self.ensemble = Ensemble(preset.ensemble, self.encoder.size - preset.latent_size)
        self.marginals = [Marginal(self.encoder.size, preset.marginal_components) for _ in "hc"]
        self.built = True

        history, length = tf.zeros((1, PAST, 2)), tf.ones((1, 1))  # one pass creates the layers' weights
        summary = self.attention(history, length, tf.zeros((1, 3, len(TRAIL_STEPS))), tf.constant(no_looks(1)))
        gist = self.decoder.gist(self.encoder(history, length).mean, history[:, -1], tf.constant(blank(1)), summary)
        self.decoder(gist, summary)
        self.sampler(gist)

    def loss(self, batch: Batch, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Each window's loss and mean error in radians. Without a `seed`, nothing is drawn or dropped."""
        preset, pose_deg = self.preset, batch.history_deg[:, -1]
        posterior = self.encoder(batch.history_deg, batch.length)
        noisy = seed is not None and preset.stochastic
        noise = tf.random.stateless_normal(posterior.mean.shape, seed) if noisy else tf.zeros_like(posterior.mean)
        summary = self._summary(batch)
        z = posterior.mean + posterior.scale * noise
        gist = self.decoder.gist(z, pose_deg, batch.memory, summary, None if seed is None else seed + 1)
        prediction = self.decoder(gist, summary)
        error_rad = losses.great_circle_rad(pose_deg[:, None] + prediction.offset, batch.future_deg)
        loss = tf.reduce_mean(self._distortion(batch, prediction, error_rad), 1)
        loss += PATHS * tf.sqrt(batch.emphasis) * self.sampler.loss(gist, pose_deg, batch.future_deg)
        if preset.ensemble:
            loss += self.ensemble.loss(batch.history_deg, posterior.mean, batch.future_deg)
        if noisy:
            loss += preset.beta * tf.reduce_sum(rate(posterior, noise, self.marginals, Densities.of(self.marginals)), 1)
        return loss, tf.reduce_mean(error_rad, 1)

    def _summary(self, batch: Batch) -> tf.Tensor:
        watched = batch.looks.shape[0]
        none = tf.zeros((batch.length.shape[0] - watched, SECONDS, SUMMARY))
        if not watched:
            return none
        known = (part[:watched] for part in (batch.history_deg, batch.length, batch.trail))
        return tf.concat([self.attention(*known, batch.looks), none], 0)

    def _distortion(self, batch: Batch, prediction: Prediction, error_rad: tf.Tensor) -> tf.Tensor:
        """(batch, FUTURE)"""
        emphasis = batch.emphasis[:, None]
        if self.preset.attenuated:
            distortion = losses.gaussian_nll(error_rad / RADIAN, prediction.aleatoric)
        else:
            distortion = ERROR * emphasis ** _caution(batch) * error_rad
        if not self.preset.learned_spread:
            return distortion
        # The spreads describe the error and must not move the position to make themselves right.
        fixed_rad = tf.stop_gradient(error_rad)
        if not self.preset.attenuated:
            distortion += LOG_ERROR * tf.math.log(error_rad + LOG_ERROR_FLOOR_RAD)
            distortion += VARIANCE * emphasis**2 * losses.gaussian_nll(fixed_rad / RADIAN, prediction.aleatoric)
        distortion += QUANTILES * losses.pinball(fixed_rad, prediction.centre, prediction.spread)
        offset_deg = batch.future_deg - batch.history_deg[:, -1:]
        return distortion + MIXTURE * losses.mixture_nll(offset_deg, prediction.mixture)
