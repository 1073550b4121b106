from dataclasses import replace

import numpy as np
import pytest

from tests.service.store.streams import JUNK, junk, members, mouse, person, renamed, trace_of
from tilehalo.store.audiences import add_traces
from tilehalo.store.blocks import viewer_hash
from tilehalo.store.junk import without_junk

PEOPLE = [person(seed) for seed in range(15)]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("kind", JUNK)
def test_a_flood_of_junk_adds_nobody_and_pushes_nobody_out(tmp_path, kind, together):
    flood = [junk(kind, seed) for seed in range(100)]
    for traces in [flood + PEOPLE] if together else [PEOPLE, flood]:
        add_traces(tmp_path, traces)
    kept = members(tmp_path, 100)
    assert len(kept) == 15
    assert kept >= {viewer_hash(trace.viewer) for trace in PEOPLE[together:]}  # a copy may stand in for the first


@pytest.mark.parametrize("kind", JUNK)
def test_training_gets_the_same_rule(kind):
    kept = without_junk(PEOPLE + [junk(kind, seed) for seed in range(50)])
    assert [trace.viewer for trace in kept] == [trace.viewer for trace in PEOPLE]


def test_part_of_a_trace_is_a_copy_but_not_in_another_video():
    whole = person(0, 700)
    part = replace(whole, viewer="part", start=350, angles_deg=whole.angles_deg[350:500])
    assert [t.viewer for t in without_junk([part, whole, replace(part, video="b", viewer="b")])] == ["person 0", "b"]


def test_mouse_keys_snap_turns_and_calm_heads_are_viewers(tmp_path):
    ticks = np.arange(150)
    others = [
        trace_of(np.c_[np.clip(ticks - 60, 0, 30) * 6, 0 * ticks], "keys"),
        trace_of(np.c_[ticks // 40 * 45, 0 * ticks], "snaps"),
        trace_of(np.c_[2 * np.sin(ticks / 30), 0 * ticks], "calm"),
    ]
    traces = [mouse(seed, rest=140) for seed in range(20)] + others
    assert add_traces(tmp_path, traces).junk == 0
    assert len(members(tmp_path, 20)) == len(without_junk(traces)) == 23


def test_a_viewer_may_rest_for_a_minute_but_not_for_ever(tmp_path):
    resting = trace_of(np.c_[np.minimum(np.arange(1200), 50), np.zeros(1200)], "resting")
    assert "Left out 2 minutes" in str(add_traces(tmp_path, [resting]))
    assert [len(members(tmp_path, tick)) for tick in (100, 400, 700, 1000)] == [1, 1, 0, 0]


def test_a_full_audience_gives_way_to_no_flood_even_of_real_motion(tmp_path):
    add_traces(tmp_path, PEOPLE)
    add_traces(tmp_path, [renamed(person(seed), f"other {seed}") for seed in range(100, 300)])
    assert members(tmp_path, 100) > {viewer_hash(trace.viewer) for trace in PEOPLE}
