"""From the latents, the last pose, the memory and the audience's summary to the next 25 steps."""

from typing import NamedTuple

import keras
import tensorflow as tf

from tilehalo.timing import FUTURE
from tilehalo_training.model.attention import SECONDS, SUMMARY
from tilehalo_training.model.encoder import lstm
from tilehalo_training.model.features import FOLD, PITCH_GAIN, swell
from tilehalo_training.model.recall import recall
from tilehalo_training.presets import Preset

HIDDEN = 96
USUAL_CENTRE = -2.0
"""log tan(15° / 2), where the error's median starts."""
USUAL_LOG_VARIANCE = 8.0
MOST_SPREAD = 2.0


class Prediction(NamedTuple):
    """Offsets are yaw and pitch in degrees from the last pose."""

    offset: tf.Tensor
    """(batch, FUTURE, 2)"""
    aleatoric: tf.Tensor
    """(batch, FUTURE) deg²"""
    centre: tf.Tensor
    """(batch, FUTURE): the median of log tan(error / 2)."""
    spread: tf.Tensor
    """(batch, FUTURE): the scale of the same."""
    mixture: tf.Tensor
    """(batch, FUTURE, 5 * components), raw: see `tilehalo.geometry.mixture`."""


class FoldedDecoder(keras.layers.Layer):  # type: ignore[misc]
    """Is fed none of its own outputs, so it exports as one fused LSTM."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.components, self.dropout = preset.mixture_components, preset.dropout
        self.from_viewer = keras.layers.Dense(preset.viewer_units, "relu")
        self.to_gist = keras.layers.Dense(preset.gist_units, "relu")
        self.states = [keras.layers.Dense(preset.decoder_units) for _ in "hc"]
        self.context = keras.layers.Dense(SECONDS * SUMMARY)
        self.lstm = lstm(preset.decoder_units, return_sequences=True)
        self.hidden = keras.layers.Dense(HIDDEN, "relu")
        self.to_offset = self.add_weight((HIDDEN, FOLD * 2), keras.initializers.RandomNormal(stddev=0.01))
        self.to_spread = keras.layers.Dense(FOLD * 2, kernel_initializer="zeros")
        self.to_variance = self.add_weight((3, FUTURE), "zeros", name="log_variance")
        self.to_mixture = keras.layers.Dense(FOLD * 5 * self.components)

    def gist(
        self, z: tf.Tensor, pose_deg: tf.Tensor, memory: tf.Tensor, summary: tf.Tensor, seed: tf.Tensor | None = None
    ) -> tf.Tensor:
        """(batch, …): all that is known, in one vector. With a `seed`, some units are dropped."""
        motion = tf.concat([tf.reshape(z, [-1, 2 * z.shape[2]]), pose_deg[:, 1:] * PITCH_GAIN], 1)
        viewer = self.from_viewer(tf.concat([motion, recall(memory, pose_deg)], 1))
        if seed is not None and self.dropout:
            viewer = tf.nn.experimental.stateless_dropout(viewer, self.dropout, seed)
        both = self.to_gist(tf.concat([viewer, tf.reshape(summary, [-1, SECONDS * SUMMARY])], 1))
        return tf.concat([both, motion], 1)

    def call(self, gist: tf.Tensor, summary: tf.Tensor) -> Prediction:
        inputs = tf.reshape(self.context(gist), [-1, SECONDS, SUMMARY]) + summary
        outputs = self.lstm(inputs, initial_state=[state(gist) for state in self.states])
        hidden = self.hidden(tf.reshape(tf.concat([outputs, inputs], 2), [-1, self.lstm.units + SUMMARY]))
        spreads = tf.clip_by_value(self.to_spread(hidden), -12, 8)
        centre, spread = (tf.reshape(part, [-1, FUTURE]) for part in tf.split(spreads, 2, 1))
        centre, spread = centre + USUAL_CENTRE, tf.sigmoid(spread) * MOST_SPREAD
        return Prediction(
            offset=tf.reshape(swell(hidden @ self.to_offset), [-1, FUTURE, 2]),
            aleatoric=self._variance(tf.stop_gradient(centre), tf.stop_gradient(spread)),
            centre=centre,
            spread=spread,
            mixture=tf.reshape(self.to_mixture(hidden), [-1, FUTURE, 5 * self.components]),
        )

    def _variance(self, centre: tf.Tensor, spread: tf.Tensor) -> tf.Tensor:
        """A function of the error's median and spread. A free head would learn a few wild errors by heart."""
        level, slope, tail = tf.unstack(self.to_variance)
        return tf.exp(USUAL_LOG_VARIANCE + 4 * level + (slope + 1) * centre + tail * spread)
