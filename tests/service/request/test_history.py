import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.geometry.sphere import distance_deg, slerp, to_direction
from tilehalo.request.history import NEW_STREAM, read_histories, to_poses
from tilehalo.request.memory import PLACES, TRAIL_STEPS
from tilehalo.request.poses import InvalidRows
from tilehalo.request.schema import MAX_POSES, PredictRequest


def request(yaws, **fields):
    return PredictRequest(history=[[float(yaw), float(40 * np.sin(yaw / 50))] for yaw in yaws], **fields)


def poses_of(message):
    return np.frombuffer(message.history.numbers).reshape(-1, 2)


def past_of(message, kept=None):
    return read_histories([message], [kept], "yaw_pitch")[0]


def yaws_read(*args, **fields):
    past = past_of(request(*args, **fields))
    return past.history_deg[0, -past.length[0] :, 0]


def streamed(messages):
    """The last message's past and what it leaves. Each shares its batch with a POST."""
    kept = NEW_STREAM
    for message in messages:
        past, streams = read_histories([request([5, 6]), message], [None, kept], "yaw_pitch")
        kept = streams[1][0]
    return type(past)(*(part[1:] for part in past)), kept


def assert_alike(ours, theirs):
    assert ours.length == theirs.length
    assert distance_deg(ours.history_deg, theirs.history_deg).max() < 1e-2
    assert ours.memory == pytest.approx(theirs.memory, rel=1e-3, abs=5e-3)
    assert ours.trail == pytest.approx(theirs.trail, abs=1e-4)


def plain_reading(times, poses):
    """The oracle: one request, a pose at a time."""
    latest = dict(zip(times, poses, strict=True))
    times = times[max([0] + [i for i in range(1, len(times)) if times[i] - times[i - 1] > 1]) :]
    samples = []
    while len(samples) < 31 and (at := times[-1] - 0.2 * len(samples)) >= times[0] - 1e-9:
        before = max(t for t in times if t <= at + 1e-9)
        after = min((t for t in times if t > before), default=before + 1)
        a, b = np.array(latest[before]), np.array(latest.get(after, latest[before]))
        samples.append(slerp(a, b, np.array((at - before) / (after - before))))
    return np.array(samples[::-1])


moves = st.lists(st.tuples(st.sampled_from([1, 2, 7, 13, 40, 64, 80]), st.floats(-60, 60)), min_size=1, max_size=60)


@given(st.lists(moves, min_size=1, max_size=4), st.sampled_from([0, -3, 2**20]))
def test_a_batch_reads_as_each_request_would_alone(rows, origin):
    requests = [
        request(turns, times_s=(origin + ticks / 64).tolist()) for ticks, turns in (np.cumsum(r, 0).T for r in rows)
    ]
    past, _ = read_histories(requests, [None] * len(rows), "yaw_pitch")
    for i, own in enumerate(requests):
        expected, length = plain_reading(np.frombuffer(own.times_s).tolist(), poses_of(own)), past.length[i]
        assert length == len(expected)
        assert distance_deg(past.history_deg[i, -length:], expected).max() < 1e-3
        assert (past.history_deg[i, :-length] == past.history_deg[i, -length]).all()
        assert_alike(type(past)(*(part[i : i + 1] for part in past)), past_of(own))


@given(moves, st.integers(1, 12), st.sampled_from([0, 1.8e9]))
def test_a_stream_reads_as_a_post_of_all_its_poses(row, size, origin):
    ticks, yaws = np.cumsum(row, 0).T
    times = (origin + ticks / 64).tolist()
    messages = [request(yaws[i : i + size], times_s=times[i : i + size]) for i in range(0, len(row), size)]
    assert_alike(streamed(messages)[0], past_of(request(yaws, times_s=times)))


def test_a_long_viewing_reads_alike_however_it_is_sent():
    times = np.arange(45 * 90 + 1) / 90
    yaws = 100 * np.sin(times / 3) + 9 * times
    plain = past_of(request(yaws[::18]))
    assert_alike(past_of(request(yaws, times_s=(1.8e9 + times).tolist())), plain)
    assert_alike(streamed([request(part) for part in np.array_split(yaws[::18], 70)])[0], plain)
    angles = poses_of(request(yaws[::18]))
    assert pytest.approx(to_direction(angles[np.array(TRAIL_STEPS) - 1]), abs=1e-5) == plain.trail[0].T


def test_the_recent_history_is_the_last_31_poses():
    assert yaws_read(range(100)).tolist() == list(range(69, 100))


def test_yaw_is_interpolated_the_short_way():
    past = past_of(PredictRequest(history=[[170.0, 0.0], [-170.0, 0.0]], times_s=[0.0, 0.4]))
    assert abs(past.history_deg[0, -3:, 0]) == pytest.approx([170, 180, 170])


def test_of_two_equal_times_the_later_pose_counts():
    assert yaws_read([0, 7, 1, 2], times_s=[0.0, 0.2, 0.2, 0.4]) == pytest.approx([0, 1, 2])


def test_a_gap_breaks_the_recent_motion_and_not_the_memory():
    past = past_of(request(range(203), times_s=[*(0.2 * np.arange(200)), 500.0, 500.2, 500.4]))
    assert (past.length[0], past.memory[0, 3, 0]) == (3, 203)
    assert not past.trail.any()


@pytest.mark.parametrize(
    ("video", "length", "places"),
    [
        ({"id": "a", "time_s": 40.4}, 31, 203),
        ({"id": "a", "time_s": 39.8}, 31, 203),  # stalled
        ({"id": "a", "time_s": 42.2, "rate": 4.0}, 31, 203),
        (None, 31, 203),
        ({"id": "a", "time_s": 70.0}, 3, 203),
        ({"id": "a", "time_s": 0.0}, 3, 203),
        ({"id": "b", "time_s": 40.4}, 3, 3),
    ],
)
def test_a_seek_keeps_the_memory_and_a_new_video_forgets_its_places(video, length, places):
    past, _ = streamed([request(range(200), video={"id": "a", "time_s": 39.8}), request([200, 201, 202], video=video)])
    assert (past.length[0], past.memory[0, 3, 0]) == (length, places)
    assert past.memory[0, 3, PLACES] > 200  # how they move is never forgotten


def test_what_a_stream_keeps_does_not_grow():
    sizes = [streamed([request(np.arange(200))] * messages)[1].nbytes for messages in (1, 20)]
    assert sizes[1] <= sizes[0] + 24 < 4000
    dense = ((i * MAX_POSES + np.arange(MAX_POSES)) * 1e-5 for i in range(3))
    assert len(to_poses(streamed([request(times, times_s=times.tolist()) for times in dense])[1].poses)) == MAX_POSES


def test_a_stream_cannot_go_back_in_time():
    with pytest.raises(InvalidRows):
        streamed([request([0], times_s=[5.0]), request([0], times_s=[4.0])])
