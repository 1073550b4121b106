import numpy as np
import pytest

from tilehalo.errors import TilehaloError
from tilehalo.replay.networks import Network
from tilehalo.replay.player import SAFETY, Playback, Player, Viewing
from tilehalo.request.schema import Tiles
from tilehalo.traces import Trace

MBIT = 125_000


def start(mbps, segment_s=1.0, buffer_s=2, delay_s=0.2):
    trace = Trace("set", "video", "viewer", None, 10, np.zeros((200, 2), np.float32))
    network = Network.of(np.arange(len(mbps), dtype=float), np.array(mbps, float))
    viewing = Viewing(trace, 0, np.ones((30, 1)), np.arange(3.0).reshape(3, 1, 1), network, 0)
    return Playback(viewing, Player(Tiles(columns=1, rows=1, segment_s=segment_s), buffer_s, delay_s))


def test_the_buffer_fills_to_its_limit_and_the_player_knows_only_what_was_played():
    playback, moments = start([8]), []
    for _ in range(5):
        moments.append((round(playback.buffered_s, 6), playback.now, playback.lead_steps, playback.sizes.item()))
        playback.fetch(4 * MBIT)
    assert moments == [(0, 0, 0, 2), (1, 0, 5, 0), (1.5, 1, 9, 1), (2, 4, 11, 2), (2, 9, 11, 0)]
    assert playback.stalls == 0


def test_an_outage_drains_the_buffer_and_stalls():
    playback = start([8, 8, 0, 0, 0, 8, 8, 8])
    for _ in range(4):  # done at 0.5, 1, 1.5 and 2 s, and the fifth is due at 2.5 s
        playback.fetch(4 * MBIT)
    playback.fetch(4 * MBIT)  # done at 5.5 s, and needed at 4.5
    assert (playback.stalls, playback.stalled_s, playback.buffered_s) == pytest.approx((1, 1, 1))
    harmonic_mbps = 3 / (1 / 8 + 1 / 8 + 3 / 4)
    assert playback.budget_bytes == pytest.approx(SAFETY * harmonic_mbps * MBIT / 2)


def test_the_wait_for_the_first_picture_is_no_stall():
    playback = start([1])
    assert playback.budget_bytes == 0
    playback.fetch(4 * MBIT)
    assert playback.stalls == 0
    playback.fetch(4 * MBIT)
    assert (playback.stalls, playback.stalled_s) == pytest.approx((1, 3))


@pytest.mark.parametrize(("segment_s", "buffer_s"), [(0.2, 1), (1, 1), (1, 4), (5, 2)])
def test_keeping_to_the_budget_never_stalls_on_a_steady_link(segment_s, buffer_s):
    playback = start([8], segment_s, buffer_s)
    for _ in range(30):
        playback.fetch(playback.budget_bytes or 1)
    assert playback.stalls == 0
    assert playback.budget_bytes == pytest.approx(SAFETY * 8 * MBIT * min(segment_s, buffer_s), rel=0.01)


@pytest.mark.parametrize(
    ("options", "cause"), [({"buffer_s": 4, "delay_s": 0.9}, "at most 4.8"), ({"segment_s": 0.5}, "multiple")]
)
def test_impossible_settings_are_refused(options, cause):
    with pytest.raises(TilehaloError, match=cause):
        start([8], **options)
