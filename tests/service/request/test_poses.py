from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.request.poses import PAUSE_S, InvalidRows, read_poses
from tilehalo.request.schema import MAX_POSES, PredictRequest


def request(yaws, times_s=None, **fields):
    times_s = None if times_s is None else [float(time_s) for time_s in times_s]
    return PredictRequest(history=[[float(yaw), 0.0] for yaw in yaws], times_s=times_s, **fields)


def posted(yaws, times_s):
    poses = read_poses([request(yaws, times_s)], [None], "yaw_pitch")
    return poses.times_s.tolist(), poses.angles_deg[:, 0].tolist()


def streamed(yaws, times_s, cuts=None):
    """One pose a message, unless `cuts` says where messages start. Each shares its batch with a POST."""
    clock, times_read, yaws_read = None, [], []
    for a, b in pairwise([0, *(range(1, len(yaws)) if cuts is None else cuts), len(yaws)]):
        poses = read_poses([request([5]), request(yaws[a:b], times_s[a:b])], [None, clock], "yaw_pitch")
        clock = poses.clocks()[1]
        times_read += poses.times_s[1:].tolist()
        yaws_read += poses.angles_deg[1:, 0].tolist()
    return times_read, yaws_read


both_ways = pytest.mark.parametrize("read", [posted, streamed])


def test_the_offset_turns_poses_into_the_pictures_frame():
    poses = read_poses([request([0, 100], yaw_offset_deg=90.0 + 360e9)], [None], "yaw_pitch")
    assert poses.angles_deg[:, 0].tolist() == [90, -170]


@pytest.mark.parametrize(
    ("fields", "place", "cause"),
    [
        ({"history": [[0, 0], [0, 1e308]]}, ["history", 1], "pitch must be from -90 to 90"),
        ({"history": [[0, 0], [0, 0, 0]]}, ["history", 1], "is [yaw, pitch]"),
        ({"history": [[0, 0]], "times_s": [0, 1]}, ["times_s"], "2 times for 1 poses"),
        ({"history": [[0, 0]] * 3, "times_s": [0, 1, 0.8]}, ["times_s", 2], "backwards"),
        ({"history": [[0, 0]] * 4, "times_s": [1, 0.96, 0.92, 0.88]}, ["times_s", 3], "backwards"),
        ({"history": [[0, 0]] * 3, "times_s": [0, 4, 15]}, ["times_s"], "milliseconds"),
    ],
)
def test_an_error_names_its_row_and_its_place(fields, place, cause):
    with pytest.raises(InvalidRows) as invalid:
        read_poses([request([1, 2]), PredictRequest(**fields), request([3])], [None] * 3, "yaw_pitch")
    ((row, error),) = invalid.value.errors.items()
    assert (row, error.detail[0]["loc"]) == (1, ["body", *place])
    assert cause in str(error)


@both_ways
@pytest.mark.parametrize("origin", [0, 1.8e9])
def test_a_pose_whose_time_jitters_back_is_passed_over(read, origin):
    times_s = origin + np.array([0, 0.03, 0.018, 0.029, 0.06, 0.055])
    assert read([0, 1, 2, 3, 4, 5], times_s) == (times_s[[0, 1, 1, 1, 4, 4]].tolist(), [0, 1, 1, 1, 4, 4])


def test_a_stream_cannot_go_back_in_time():
    with pytest.raises(InvalidRows) as invalid:
        streamed([0, 0], [5, 4.8])
    assert "send reset" in str(invalid.value.errors[1])


@both_ways
@pytest.mark.parametrize("gaps", [[16.7, 0, 33.4], [0, 200, 0, 200], [11, 0.4, *[11] * 8], [1e4, 1e4]])
def test_milliseconds_are_refused(read, gaps):
    times = np.cumsum([5000, *gaps])
    with pytest.raises(InvalidRows) as invalid:
        read(0 * times, times)
    assert "milliseconds" in str(*invalid.value.errors.values())


@both_ways
@pytest.mark.parametrize("gaps", [[30], [60, 0.2, 60, 60], [0.1] * 5 + [20] * 10, [2, 3, 2]])
def test_gaps_in_a_viewing_are_not_milliseconds(read, gaps):
    times_s = np.cumsum([0, *gaps])
    assert read(0 * times_s, times_s)[0] == times_s.tolist()


def test_a_stream_may_send_one_pose_for_each_long_segment():
    times_s = 5.1 * np.arange(10)
    assert streamed(0 * times_s, times_s)[0] == times_s.tolist()


@both_ways
def test_a_turn_in_a_pause_breaks_the_motion(read):
    times_s, yaws = read([0, 1, 20, 60, 120, 121], [0, 0.2, 0.2, 0.2, 0.2, 0.4])
    assert (times_s, yaws) == ([0, 0.2, 0.2, 0.2 + PAUSE_S, 0.2 + PAUSE_S, 0.4 + PAUSE_S], [0, 1, 20, 60, 120, 121])


def test_a_stream_without_times_goes_on_a_step_at_a_time():
    first = read_poses([request([1, 2])], [None], "yaw_pitch")
    assert first.times_s is None
    assert read_poses([request([3, 4])], first.clocks(), "yaw_pitch").times_s == pytest.approx([0.4, 0.6])


def test_a_clock_stays_small_through_any_pause():
    times_s = np.minimum(np.arange(MAX_POSES), 1)
    clock = read_poses([request(np.arange(MAX_POSES) % 90, times_s)], [None], "yaw_pitch").clocks()[0]
    assert len(clock.standing_deg) < 2500


@given(
    st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 2, 9, 200]), st.integers(0, 3), st.integers(-20, 20)), min_size=2),
    st.sets(st.integers(1, 30)),
)
def test_a_stream_reads_as_its_whole_history_would(moves, cuts):
    ticks, late, turns = np.array(moves).T
    times_s, yaws = (ticks.cumsum() - late) / 64, turns.cumsum()
    whole = posted(yaws, times_s)
    assert streamed(yaws, times_s, sorted(cut for cut in cuts if cut < len(yaws))) == whole
    assert (np.diff(whole[0]) >= 0).all()
