import numpy as np
import pytest
import tensorflow as tf

from tilehalo_training.model import features


def kinematics(yaws):
    history = np.stack([np.r_[np.full(31 - len(yaws), yaws[0]), yaws], np.zeros(31)], -1)
    length = tf.constant([[float(len(yaws))]])
    return features.kinematics(features.motion(tf.constant([history], tf.float32)), length).numpy()[0]


def test_a_steady_turn_has_the_same_moments_at_any_length_and_across_the_seam():
    whole = kinematics(np.arange(31) * 3.0)
    assert kinematics([170, 173, 176, 179, -178]) == pytest.approx(whole, abs=1e-4)
    speed, acceleration = whole[0, :2]
    assert speed == pytest.approx((np.log(31) + 3.1 / 30) / 1.5 - 2)  # 3° and the noise floor are 31 floors
    assert acceleration == pytest.approx(0.1 / 30 / 1.5 - 2, abs=1e-4)
