import numpy as np
import pytest

from tilehalo.geometry.sphere import to_direction
from tilehalo.inference.looks import NOW, no_looks
from tilehalo.store.blocks import UNIT
from tilehalo_training.data.corpus import choose
from tilehalo_training.evaluation.gain import follow_nearest, measure_gain, plot_gain


def test_the_baseline_follows_the_nearer_member_and_holds_still_alone():
    looks = no_looks(2)
    for member, (now, later) in enumerate([(0, 60), (170, -120)]):
        looks[0, :, NOW, member] = to_direction(np.array([now, 0.0])) * UNIT
        looks[0, :, NOW + 1 :, member] = to_direction(np.array([later, 0.0]))[:, None] * UNIT
    paths = follow_nearest(np.zeros((2, 2)), looks, 0.2, 2, 1e-3)
    assert paths[0, -1] == pytest.approx([60, 0], abs=1)
    assert not paths[1].any()


def test_a_larger_audience_gains_more_and_a_wrong_one_costs_little(predictor, viewers, tmp_path):
    figures = measure_gain(predictor.model, viewers, viewers, choose(viewers, "train"), 600)
    assert figures["error_ratio_all"] < figures["error_ratio_1"] < figures["error_ratio_0"]
    assert figures["baseline_ratio_all"] < figures["baseline_ratio_0"] == pytest.approx(1)
    assert figures["error_ratio_all"] < figures["error_ratio_other_video"] < 1.1 * figures["error_ratio_0"]
    plot_gain(tmp_path / "gain.png", {"$x_": figures})
    assert (tmp_path / "gain.png").read_bytes().startswith(b"\x89PNG")
