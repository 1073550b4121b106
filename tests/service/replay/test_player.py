from dataclasses import replace

import numpy as np
import pytest

from tilehalo.errors import TilehaloError
from tilehalo.geometry.tiles import in_view, segments
from tilehalo.replay.player import Player, pixel_shares, play
from tilehalo.traces import Trace

PLAYER = Player(12, 6, (100, 90), segment_s=1, buffer_s=2, delay_s=0.2, low_mbps=5, high_mbps=40)


def shares(view, player=PLAYER):
    return pixel_shares(np.array([[view]], np.float32), player)[0]


def test_pixel_shares_by_hand():
    quarters = replace(PLAYER, columns=4, rows=2, fov_deg=(90, 90))
    assert shares([0, 0], quarters).tolist() == [0, 0.25, 0.25, 0, 0, 0.25, 0.25, 0]
    assert shares([180, 0], quarters).tolist() == [0.25, 0, 0, 0.25, 0.25, 0, 0, 0.25]
    assert shares([0, -90], quarters).tolist() == [0, 0, 0, 0, 0.25, 0.25, 0.25, 0.25]
    # The meridian at 0° lies tan(26.57°) = half way from the screen's middle to its left edge.
    assert shares([26.57, 0], quarters).tolist() == [0, 0.125, 0.375, 0, 0, 0.125, 0.375, 0]


def test_pixels_fall_only_on_tiles_in_view():
    views = np.random.default_rng(0).uniform([-180, -90], [180, 90], (1500, 2)).astype(np.float32)
    found = pixel_shares(views[:, None], PLAYER)
    assert found.sum(axis=1) == pytest.approx(1)
    assert not found[~in_view(views, 12, 6, (100, 90))].any()


@pytest.mark.parametrize(("buffer_s", "delay_s", "lead_s"), [(1, 0, 1), (2, 0.2, 2.2), (2, 0.05, 2.2), (4, 0.8, 4.8)])
def test_a_choice_knows_nothing_newer_than_the_buffer_and_the_delay(buffer_s, delay_s, lead_s):
    player = replace(PLAYER, columns=36, rows=1, fov_deg=(10, 10), buffer_s=buffer_s, delay_s=delay_s)
    # In the video's second n, which ends at n + 1, the viewer looks at column n; the pitch tells the time.
    steps = np.arange(7, 101)
    angles = np.stack([(steps - 1) // 5 * 10 - 175, steps / 1000], axis=-1).astype(np.float32)
    fetches = play([Trace("set", "video", "viewer", None, 7, angles)], player, most=1000)

    starts_s = np.arange(np.ceil(1.4 + lead_s), 20)
    assert fetches.seen.argmax(axis=1).tolist() == starts_s.tolist()
    assert fetches.seen.max(axis=1) == pytest.approx(1)
    assert fetches.times_s == pytest.approx(starts_s - lead_s)
    assert [history[-1, 1] * 200 for history in fetches.histories] == pytest.approx(fetches.times_s)
    assert len(fetches.histories[0]) <= 5
    assert len(fetches.histories[-1]) == 31
    assert segments(1.0, player.request().start_s)[0].start_s == pytest.approx(lead_s)


def test_keeps_an_even_sample():
    trace = Trace("set", "video", "viewer", None, 0, np.zeros((501, 2), np.float32))
    assert play([trace], PLAYER, most=3).times_s == pytest.approx([0.8, 48.8, 96.8])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"segment_s": 0.5}, "multiple of 0.2"),
        ({"buffer_s": 4, "delay_s": 0.9}, "at most 4.8"),
        ({"delay_s": float("nan")}, "at most 4.8"),
        ({"high_mbps": 5}, "must cost more"),
        ({"columns": 65}, "columns"),
    ],
)
def test_refuses_an_impossible_player(change, cause):
    with pytest.raises(TilehaloError, match=cause):
        replace(PLAYER, **change)
