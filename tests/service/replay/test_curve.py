import numpy as np
import pytest

from tilehalo.replay.curve import Curve

SEEN = np.array([[0.75, 0.25, 0.0], [0.0, 0.5, 0.5]])


def test_by_hand():
    curve = Curve.sweep(np.array([[0.9, 0.5, 0.1], [0.5, 0.8, 0.2]]), SEEN)
    assert curve.fetched * 6 == pytest.approx([0, 1, 2, 4, 5, 6])
    assert curve.low * 8 == pytest.approx([8, 5, 3, 2, 0, 0])
    assert curve.low_at(3 / 6) == pytest.approx(2.5 / 8)
    assert curve.threshold_at(2 / 6) == 0.8
    assert [6 * curve.fetched_for(low) for low in (1, 2.5 / 8, 0)] == pytest.approx([0, 3, 5])


def test_the_order_of_equal_tiles_earns_nothing():
    assert Curve.sweep(np.zeros((2, 3)), SEEN).low_at(0.3) == pytest.approx(0.7)


def test_agrees_with_applying_each_threshold():
    rng = np.random.default_rng(0)
    worth, seen = rng.integers(0, 20, (50, 8)).astype(float), rng.dirichlet(np.ones(8), 50)
    curve = Curve.sweep(worth, seen)
    for threshold in range(20):
        high = worth >= threshold
        assert curve.low_at(high.mean()) == pytest.approx((seen * ~high).sum(axis=1).mean())
