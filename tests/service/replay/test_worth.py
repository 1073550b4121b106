import numpy as np
import pytest

from tilehalo.replay.worth import Worth


def test_each_row_gets_its_own_threshold():
    score = np.random.default_rng(0).uniform(size=(2000, 6))
    seen = score * np.repeat([0.1, 0.8, 0.4], 2)
    worth = Worth.fit(score, seen, rows=3)
    np.testing.assert_allclose(worth.of(score), seen, atol=0.02)
    assert worth.least_scores(0.2) == pytest.approx([np.inf, 0.25, 0.5], abs=1e-3)
    assert worth.least_scores(0) == [-np.inf] * 3


def test_a_higher_score_is_never_worth_less():
    rng = np.random.default_rng(0)
    worth = Worth.fit(rng.integers(0, 9, (30, 4)) / 8, rng.uniform(size=(30, 4)), rows=1)
    assert (np.diff(worth.of(np.linspace(0, 1, 50)[None])) > 0).all()
