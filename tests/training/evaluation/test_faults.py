import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tilehalo import Predictor
from tilehalo_training.evaluation.evaluate import settled
from tilehalo_training.evaluation.faults import auroc, epistemic_figures

WILD = ("jitter", "spin", "jump", "dropouts", "shaking", "shuffled", "random_walk", "at_a_pole")


def test_auroc_agrees_with_scikit_learn_through_ties():
    familiar, strange = np.split(np.random.default_rng(0).integers(5, size=70) + (np.arange(70) >= 30), [30])
    assert auroc(familiar, strange) == pytest.approx(roc_auc_score(np.arange(70) >= 30, [*familiar, *strange]))


def test_the_shipped_model_doubts_wild_motion(viewers):
    windows = settled(viewers)
    figures = epistemic_figures(Predictor().model, windows.cut(windows.spaced(200)).history_deg)
    assert {name for name in WILD if figures[f"epistemic_auroc_{name}"] < 0.85} == set()
