import numpy as np

from tilehalo_training.study.detection import tails


def test_rates_that_leave_by_both_tails_need_the_two_sided_score():
    familiar = np.arange(10.0)
    assert tails(familiar, np.array([-5.0, 50.0])) == {"high": 0.5, "low": 0.5, "either": 1}
    assert tails(familiar, np.array([-5.0])) == {"high": 0, "low": 1, "either": 1}
    assert tails(familiar, familiar) == {"high": 0.5, "low": 0.5, "either": 0.5}
