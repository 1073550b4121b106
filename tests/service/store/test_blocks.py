import numpy as np
import pytest

from tilehalo.geometry.sphere import to_angles
from tilehalo.inference.looks import NOW, PAST_STEPS, STEPS, informing, look_up, no_looks
from tilehalo.store.blocks import BLOCK, MEMBERS, gather
from tilehalo.traces import Trace


def trace(viewer, start, samples):
    """The yaw is half the tick, modulo 170, so that a look tells when it was."""
    yaw = (np.arange(start, start + samples) / 2 % 170).astype(np.float32)
    return Trace("source", "video", str(viewer), None, start, np.stack([yaw, 0 * yaw], -1))


def looks_at(audience, tick, rate=1.0):
    looks = no_looks(1)
    look_up(audience[tick // BLOCK], tick, rate, None, looks[0])
    return looks


@pytest.mark.parametrize("rate", [0, 0.5, 1, 4])
@pytest.mark.parametrize("tick", [BLOCK - 1, BLOCK, 2 * BLOCK + 7])
def test_looks_follow_the_playback_rate_across_blocks(tick, rate):
    looks = looks_at(gather([trace("a", 0, 1000)]), tick, rate)
    yaw = to_angles(looks[0, :, :, 0].T.astype(float))[:, 0]
    held = slice(NOW + 1 - len(PAST_STEPS), None)  # older steps may lie before the margin
    assert yaw[held] == pytest.approx((tick + np.rint(STEPS[held] * rate)) / 2 % 170, abs=0.4)


def test_steps_outside_a_trace_or_a_block_are_absent():
    assert (
        looks_at(gather([trace("a", 0, 12)]), 2)[0, :, :, 0].any(0).tolist() == ((STEPS >= -2) & (STEPS < 10)).tolist()
    )
    assert not looks_at(gather([trace("a", 0, 2000)]), BLOCK - 1, 16)[0, :, -1].any()


def test_a_viewer_counts_once_and_only_while_informing():
    audience = gather([trace("a", 0, 50), trace("a", 40, 50), trace("b", 60, 100)])
    assert [informing(looks_at(audience, tick)).sum() for tick in (20, 70, 120, 200)] == [1, 2, 1, 0]


def test_a_crowd_is_sampled_alike_in_any_order():
    crowd = [trace(i, 0, 100) for i in range(300)]
    forwards, backwards = gather(crowd), gather(crowd[::-1])
    assert len(forwards[0].viewers) == MEMBERS
    assert np.array_equal(forwards[0].viewers, backwards[0].viewers)


def test_a_stretch_that_few_reached_keeps_its_viewers():
    audience = gather([trace(i, 0, 200) for i in range(300)] + [trace(f"late {i}", 250, 50) for i in range(3)])
    assert informing(looks_at(audience, 270)).sum() == 3


def test_a_live_clock_costs_no_more():
    assert len(gather([trace("a", 9 * 10**9, 100)])) == 1
