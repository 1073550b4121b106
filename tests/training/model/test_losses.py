import numpy as np
import pytest
import tensorflow as tf
from scipy.stats import logistic

from tilehalo.geometry.mixture import OFFSET_UNIT_DEG, SCALE_UNIT_DEG
from tilehalo.geometry.sphere import distance_deg
from tilehalo_training.model import losses


def test_the_great_circle_is_the_services_and_its_gradient_is_finite_at_both_ends():
    a, b = np.random.default_rng(0).uniform([-400, -90], [400, 90], (2, 100, 2)).astype(np.float32)
    assert np.degrees(losses.great_circle_rad(tf.constant(a), b)) == pytest.approx(distance_deg(a, b), abs=0.01)
    ends = tf.Variable([[0.0, 0], [180, 0]])
    with tf.GradientTape() as tape:
        distance = losses.great_circle_rad(ends, tf.zeros((2, 2)))
    assert np.isfinite(tape.gradient(distance, ends)).all()


def test_the_gaussian_loss_is_least_at_half_the_mean_squared_error():
    variances = np.arange(1.0, 30, dtype=np.float32)
    loss = losses.gaussian_nll(tf.constant([[2.0], [6.0]]), tf.constant(variances))
    assert variances[np.mean(loss, 0).argmin()] == 10


def test_the_mixture_agrees_with_scipy_across_the_seam():
    raw = np.r_[
        np.log([1, 3]), np.array([-170, 0, 5, 0]) / OFFSET_UNIT_DEG, np.log(np.array([9, 4, 3, 2]) / SCALE_UNIT_DEG)
    ]
    density = 0.25 * logistic.pdf(175, 190, 9) * logistic.pdf(7, 5, 3)
    nll = losses.mixture_nll(tf.constant([[[175.0, 7]]]), tf.constant([[raw]], tf.float32))
    assert nll.numpy().item() == pytest.approx(-np.log(density), rel=1e-4)
