import numpy as np
import pytest
import tensorflow as tf

from tilehalo_training.study.cells import log_chances, true_cells


def test_cells_turn_with_the_viewer_across_the_seam_and_reach_the_poles():
    history = np.float32([[[170, 0]]])
    future = np.float32([[[-170, 0], [-140, 0], [120, 19], [170, 90], [-10, -90]]]).repeat(5, 1)
    assert true_cells(tf.constant(history), tf.constant(future)).numpy().tolist() == [[8, 9, 15, 16, 4]]


def test_noise_softens_the_chances():
    logits, seed = tf.constant([[4.0, 0.0]] * 500), tf.constant([0, 1])
    assert np.exp(log_chances(logits, 0.0, seed))[0, 0] == pytest.approx(1 / (1 + np.exp(-4)))
    noisy = np.exp(log_chances(logits, 4.0, seed))
    assert noisy.sum(1) == pytest.approx(1, abs=1e-5)
    assert noisy[:, 0].mean() == pytest.approx(0.75, abs=0.02)  # Φ(4 / √(2 · 4² + 8 / π))
