import numpy as np
import pytest

from tilehalo_training.evaluation.changes import ALLOWANCES, changes
from tilehalo_training.evaluation.scores import Scores


def scored(means, windows=10.0):
    """Viewings with these means in every measure."""
    return {False: Scores(np.full(len(means), windows), dict.fromkeys(ALLOWANCES, np.array(means) * windows), 0)}


def test_a_loss_changes_by_its_share_and_coverage_by_its_distance_from_the_target():
    found = changes(scored([0.88] * 20), scored([0.8] * 20))
    assert (found["error"].estimate, found["coverage"].estimate) == pytest.approx((0.1, -0.08))
    assert changes(scored([0.95] * 20), scored([0.88] * 20))["coverage"].estimate == pytest.approx(0.03)
    assert str(found["error"]) == "0.88 against 0.8, +10.00% (95% interval +10.00% to +10.00%)"


def test_viewings_are_paired_so_their_own_spread_does_not_hide_a_small_change():
    old = np.random.default_rng(0).uniform(5, 80, 30)
    assert changes(scored(old * 1.002), scored(old))["error"].interval == pytest.approx((0.002, 0.002))


def test_the_interval_holds_the_true_change_about_as_often_as_it_says():
    rng, held = np.random.default_rng(0), []
    for _ in range(100):
        old = rng.uniform(10, 60, 40)
        low, high = changes(scored(old * rng.normal(1.01, 0.05, 40)), scored(old))["error"].interval
        held.append(low <= 0.01 <= high)
    assert 0.88 <= np.mean(held) < 1
