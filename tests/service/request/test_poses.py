import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.geometry.sphere import distance_deg, slerp
from tilehalo.request.history import NEW_STREAM, read_histories
from tilehalo.request.poses import Refusals
from tilehalo.request.schema import MAX_POSES, PredictRequest


def request(yaws, **fields):
    return PredictRequest(history=[[float(yaw), 0.0] for yaw in yaws], **fields)


def yaws_read(*args, kept=None, **fields):
    history, length, _ = read_histories([request(*args, **fields)], [kept], "yaw_pitch")
    return history[0, -length[0] :, 0]


def plain_reading(times, poses):
    """The oracle: one request, a pose at a time."""
    latest = dict(zip(times, poses, strict=True))
    times = list(latest)
    times = times[max([0] + [i for i in range(1, len(times)) if times[i] - times[i - 1] > 1]) :]
    samples = []
    while len(samples) < 31 and (at := times[-1] - 0.2 * len(samples)) >= times[0] - 1e-9:
        before = max(t for t in times if t <= at + 1e-9)
        after = min((t for t in times if t > before), default=before + 1)
        a, b = np.array(latest[before]), np.array(latest.get(after, latest[before]))
        samples.append(slerp(a, b, np.array((at - before) / (after - before))))
    return np.array(samples[::-1])


moves = st.lists(st.tuples(st.sampled_from([0, 1, 2, 7, 13, 40, 64, 80]), st.floats(-60, 60)), min_size=1, max_size=60)


@given(st.lists(moves, min_size=1, max_size=4), st.sampled_from([0, -3, 2**20]))
def test_a_batch_reads_as_each_request_would_alone(rows, origin):
    requests = []
    for row in rows:
        ticks, turns = np.cumsum(row, 0).T
        history = np.stack([turns, 60 * np.sin(turns / 50)], -1).tolist()
        requests.append(PredictRequest(history=history, times_s=(origin + ticks / 64).tolist()))
    history, length, _ = read_histories(requests, [None] * len(rows), "yaw_pitch")
    for i, own in enumerate(requests):
        expected = plain_reading(own.times_s, own.history)
        assert length[i] == len(expected)
        assert distance_deg(history[i, -length[i] :], expected).max() < 1e-3
        assert (history[i, : -length[i]] == history[i, -length[i]]).all()


def test_only_the_last_31_poses_count():
    assert yaws_read(range(100)).tolist() == list(range(69, 100))


def test_a_fast_tracker_on_an_epoch_clock():
    times = np.arange(720) / 90
    assert yaws_read(10 * times, times_s=(1.8e9 + times).tolist()) == pytest.approx(
        10 * (times[-1] + 0.2 * np.arange(-30, 1)), abs=1e-4
    )


def test_yaw_is_interpolated_the_short_way():
    assert abs(yaws_read([170, -170], times_s=[0.0, 0.4])) == pytest.approx([170, 180, 170])


def test_the_offset_turns_poses_into_the_pictures_frame():
    assert yaws_read([0, 100], yaw_offset_deg=90.0 + 360e9).tolist() == [90, -170]


@pytest.mark.parametrize(
    ("fields", "place", "cause"),
    [
        ({"history": [[0, 0], [0, 1e308]]}, ["history", 1], "pitch must be from -90 to 90"),
        ({"history": [[0, 0], [0, 0, 0]]}, ["history", 1], "is [yaw, pitch]"),
        ({"history": [[0, 0]], "times_s": [0, 1]}, ["times_s"], "2 times for 1 poses"),
        ({"history": [[0, 0]] * 3, "times_s": [0, 1, 0.5]}, ["times_s", 2], "backwards"),
        ({"history": [[0, 0]] * 3, "times_s": [0, 4, 15]}, ["times_s"], "milliseconds"),
    ],
)
def test_a_refusal_names_its_row_and_its_place(fields, place, cause):
    with pytest.raises(Refusals) as refusals:
        read_histories([request([1, 2]), PredictRequest(**fields), request([3])], [None] * 3, "yaw_pitch")
    ((row, error),) = refusals.value.errors.items()
    assert (row, error.detail[0]["loc"]) == (1, ["body", *place])
    assert cause in str(error)


@pytest.mark.parametrize("timed", [True, False])
def test_a_stream_reads_as_the_whole_history_would(timed):
    yaws, times = np.arange(90) * 3.0, np.arange(90) * (0.13 if timed else 0.2)
    kept = NEW_STREAM
    for part in np.array_split(np.arange(90), 40):
        message = request(yaws[part], times_s=times[part].tolist() if timed else None)
        history, _, streams = read_histories([request([5]), message], [None, kept], "yaw_pitch")
        kept, new = streams[1]
        assert new[:, 0] == pytest.approx(times[part])
    assert history[1, :, 0] == pytest.approx(yaws_read(yaws, times_s=times.tolist()))
    assert len(kept.poses) < 60


def test_a_stream_keeps_a_bounded_number_of_poses():
    kept = NEW_STREAM
    for message in range(3):
        times = (message * MAX_POSES + np.arange(MAX_POSES)) * 1e-5
        kept = read_histories([request(times, times_s=times.tolist())], [kept], "yaw_pitch").streams[0][0]
    assert len(kept.poses) == MAX_POSES


def test_a_stream_cannot_go_back_in_time():
    with pytest.raises(Refusals):
        yaws_read(
            [0],
            times_s=[4.0],
            kept=read_histories([request([0], times_s=[5.0])], [NEW_STREAM], "yaw_pitch").streams[0][0],
        )
