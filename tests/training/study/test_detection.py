import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tilehalo_training.study.detection import auroc, tails


def test_auroc_agrees_with_scikit_learn_through_ties():
    familiar, strange = np.split(np.random.default_rng(0).integers(5, size=70) + (np.arange(70) >= 30), [30])
    assert auroc(familiar, strange) == pytest.approx(roc_auc_score(np.arange(70) >= 30, [*familiar, *strange]))


def test_rates_that_leave_by_both_tails_need_the_two_sided_score():
    familiar = np.arange(10.0)
    assert tails(familiar, np.array([-5.0, 50.0])) == {"high": 0.5, "low": 0.5, "either": 1}
    assert tails(familiar, np.array([-5.0])) == {"high": 0, "low": 1, "either": 1}
    assert tails(familiar, familiar) == {"high": 0.5, "low": 0.5, "either": 0.5}
