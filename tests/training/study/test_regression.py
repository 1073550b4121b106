import numpy as np
import pytest

from tilehalo_training.study.regression import PROMISED, gaussian_coverage, kept_mean


def test_a_true_gaussian_is_calibrated():
    rng = np.random.default_rng(0)
    variance = rng.uniform(1, 100, 20_000)
    error_deg = np.hypot(*rng.normal(0, np.sqrt(variance), (2, len(variance))))
    assert gaussian_coverage(error_deg, variance) == pytest.approx(PROMISED, abs=0.01)


def test_knowing_only_that_later_is_worse_earns_nothing():
    later = np.tile([1.0, 3.0], (10, 1))
    assert kept_mean(later, later).tolist() == [2] * 10
    loss = np.arange(10.0, 0, -1)[:, None]
    assert kept_mean(loss, loss)[[0, -1]].tolist() == [1, 5.5]
