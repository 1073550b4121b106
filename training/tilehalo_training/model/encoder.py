"""From a history, (batch, PAST, 2) degrees and (batch, 1) its length, to a Gaussian over each decoder state."""

import keras
import tensorflow as tf

from tilehalo_training.model import features
from tilehalo_training.model.latents import Posterior
from tilehalo_training.presets import Preset

KINEMATIC_SCALE = 0.12
"""The fixed posterior spread of the kinematic dimensions: about 18% of a speed."""


def lstm(units: int, **options: bool) -> keras.layers.LSTM:
    # tf2onnx fuses only the plain implementation into one LSTM operator.
    return keras.layers.LSTM(units, use_cudnn=False, **options)


class FoldedEncoder(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.learned, self.kinematics = preset.latent_size, preset.kinematics
        self.size = self.learned + features.KINEMATICS * self.kinematics
        self.lstm = lstm(preset.encoder_units)
        self.head = keras.layers.Dense(2 * self.learned)
        # One spread for all inputs. A spread of each input's own adds its logarithm to the rate, as noise.
        self.log_scale = self.add_weight((2, self.learned), keras.initializers.Constant(-2.5), name="log_scale")

    def call(self, history_deg: tf.Tensor, length: tf.Tensor) -> Posterior:
        motion = features.motion(history_deg)
        mean = tf.reshape(self.head(self.lstm(features.samples(motion, length))), [-1, 2, self.learned])
        scale = tf.exp(self.log_scale)
        if self.kinematics:
            mean = tf.concat([mean, features.kinematics(motion, length)], 2)
            scale = tf.concat([scale, tf.fill((2, features.KINEMATICS), KINEMATIC_SCALE)], 1)
        return Posterior(mean, scale + 0 * mean)
