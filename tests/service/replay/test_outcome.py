from functools import partial

import numpy as np
import pytest

from tilehalo.replay.networks import Network
from tilehalo.replay.outcome import PLAYED, Outcome, play
from tilehalo.replay.player import Player
from tilehalo.replay.sizes import Sizes
from tilehalo.replay.strategies import oracle, whole_sphere
from tilehalo.replay.viewings import Setup
from tilehalo.request.schema import Tiles
from tilehalo.traces import Trace

PLAYER = Player(Tiles(columns=2, rows=1), buffer_s=1, delay_s=0)
HALVES = Sizes(2, 1, {"video": np.array([[[1, 4], [1, 4]]]) * 125_000.0})  # 2 Mbit/s in low quality, 8 in high
LOOKS_LEFT = Trace("set", "video", "viewer", None, 0, np.tile(np.float32([-90, 0]), (51, 1)))


def watch(strategy, mbps):
    viewings = Setup(PLAYER, HALVES, [Network.of(np.zeros(1), np.array([mbps]))]).viewings([LOOKS_LEFT] * 2, 100)
    return play(viewings, PLAYER, strategy)


def test_quality_is_that_of_the_half_in_view():
    """The link pays for one half in high quality, after a first segment in low."""
    right, wrong = watch(oracle, 6), watch(lambda playing: 1 - oracle(playing), 6)
    assert right.quality[PLAYED] == pytest.approx(0.1 * np.log(2) + 0.9 * np.log(8))
    assert wrong.quality[PLAYED] == pytest.approx(np.log(2))
    assert right.mbps[PLAYED] == wrong.mbps[PLAYED] == pytest.approx(0.1 * 2 + 0.9 * 5)
    assert (right.mbps[[0, -1]].tolist(), right.stalls) == (pytest.approx([2, 7.4]), 0)
    assert wrong.mbps_for(right.quality[PLAYED]) == pytest.approx(7.4)


def test_a_link_under_the_lowest_quality_stalls_before_each_segment():
    outcome = watch(partial(whole_sphere, tiles=PLAYER.tiles), 1)
    assert (outcome.stalls, outcome.stalled_s, outcome.mbps[PLAYED]) == pytest.approx((18, 18, 2))


def test_equal_quality_is_read_at_the_least_bytes_that_reach_it():
    outcome = Outcome(np.array([1.0, 2, 3, 4, 5]), np.array([0.0, 0, 1, 2, 2]), 0, 0)
    assert [outcome.mbps_for(quality) for quality in (0, 0.5, 2)] == pytest.approx([1, 2.5, 4])
    assert np.isnan(outcome.mbps_for(2.1))
