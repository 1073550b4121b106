from types import SimpleNamespace

import numpy as np
import pytest

from tests.mixtures import raw_mixture
from tilehalo.geometry.projections import Layout
from tilehalo.geometry.tiles import in_view, segments, view_shares
from tilehalo.geometry.visibility import View
from tilehalo.inference.outlook import Ask, Outlook
from tilehalo.inference.tile_calibration import probed_steps

OFFSETS = np.arange(1, 26)[:, None] * (12, 1)
POSE = np.float32([150, -8])
SPANS = segments(2, 0.5)
SWEEP = SimpleNamespace(
    pose_deg=POSE[None],
    mixture=np.array([[raw_mixture([1], [offset], [(0.5, 0.5)]) for offset in OFFSETS]]),
    widening=np.zeros(1, np.float32),
)


def outlook(measure):
    return Outlook(SWEEP, [Ask(View(measure, Layout(12, 6), 100, 90), 0, SPANS)])


def test_a_share_is_the_mean_over_the_segments_steps():
    by_step = view_shares(POSE + OFFSETS, 12, 6, (100, 90))
    means = np.array([by_step[span.first : span.last].mean(0) for span in SPANS])
    assert outlook("share").shares(np.zeros(25)) == pytest.approx(means, abs=0.003)


def test_widening_spreads_only_its_own_steps():
    plain, widened = (outlook("share").shares(np.r_[np.zeros(22), [more] * 3]) for more in (0, 4))
    assert widened[:2] == pytest.approx(plain[:2])
    assert widened[2].max() < 0.8 * plain[2].max()


def test_a_chance_is_the_best_of_the_segments_steps():
    surely, maybe = (in_view(POSE + OFFSETS, 12, 6, (100 + more, 90 + more)) for more in (-16, 16))
    for span, chance in zip(SPANS, outlook("touch").best_chances(probed_steps("all")), strict=True):
        assert chance[surely[span.first : span.last].any(0)].min() > 0.9
        assert chance[~maybe[span.first : span.last].any(0)].max() < 0.1
