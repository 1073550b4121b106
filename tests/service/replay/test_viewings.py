import numpy as np
import pytest

from tilehalo.replay.networks import made_up_networks
from tilehalo.replay.player import Player
from tilehalo.replay.sizes import Sizes
from tilehalo.replay.viewings import Setup
from tilehalo.request.schema import Tiles
from tilehalo.traces import Trace

SIZES = Sizes(2, 1, {"a": np.full((1, 2, 2), 1.0), "own": np.full((1, 2, 2), 2.0)})
SETUP = Setup(Player(Tiles(columns=2, rows=1), 2, 0.2), SIZES, made_up_networks(10))


def trace(yaws_deg, start=0, video="video", viewer="viewer"):
    return Trace("set", video, viewer, None, start, np.array([[yaw, 0] for yaw in yaws_deg], np.float32))


def test_segments_lie_on_the_videos_clock_and_hold_the_steps_after_their_start():
    (viewing,) = SETUP.viewings([trace([0, 0, 0] + [-90] * 5 + [90] * 4 + [-90] + [0] * 4, start=3)], most=9)
    assert viewing.first == 2
    assert viewing.seen == pytest.approx(np.array([[1, 0], [0.2, 0.8]]))


def test_a_limit_takes_whole_viewings_from_all_over_the_file():
    traces = [trace([0] * 51, viewer=str(number)) for number in range(9)] + [trace([0] * 5)]
    chosen = [(viewing.trace.viewer, len(viewing.seen)) for viewing in SETUP.viewings(traces, most=25)]
    assert chosen == [("0", 10), ("4", 10), ("8", 5)]
    assert len(SETUP.viewings(traces, most=1000)) == 9


def test_a_video_gets_its_own_sizes_if_they_are_known():
    viewings = SETUP.viewings([trace([0] * 6, video=video) for video in ("own", "x", "y")], most=9)
    assert [viewing.sizes.max() for viewing in viewings] == [2, 2, 1]
