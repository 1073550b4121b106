import numpy as np
import pytest

from tests.service.store.streams import Worker, person, send
from tilehalo.store import playback
from tilehalo.traces import read_traces


class Viewer:
    """Yaw is the video's clock, so a trace shows whether each pose got its own time."""

    def __init__(self, worker, name=None):
        self.tap, self.name, self.now_s = worker.capture.open(), name, 1000.0

    def watch(self, start_s, steps, rate=1.0, video="a", jitter_s=0.0):
        for step in range(steps):
            self.now_s += 0.2
            time_s = start_s + 0.2 * step * rate
            send(self.tap, [[self.now_s, time_s, 0]], time_s + jitter_s * (step % 2), video, self.name, rate)
        return self

    def resend(self, first_s, last_s):
        times_s = np.arange(round(5 * first_s), round(5 * last_s) + 1) / 5
        poses = np.c_[self.now_s + times_s - last_s, times_s, 0 * times_s]
        send(self.tap, poses, last_s, "a", self.name, reset=True)
        return self


@pytest.fixture
def worker(tmp_path):
    return Worker(tmp_path, learn=False, record=True)


def spans(worker):
    worker.flush()
    traces = read_traces([worker.record])
    for trace in traces:
        expected = 0.2 * (trace.start + np.arange(len(trace.angles_deg)))
        np.testing.assert_allclose(trace.angles_deg[:, 0], expected, atol=0.01)
    return sorted((t.video, round(0.2 * t.start, 1), len(t.angles_deg)) for t in traces)


def test_a_trace_is_cut_at_each_seek_pause_and_change_of_rate_or_video(worker):
    viewer = Viewer(worker)
    viewer.watch(0, 10, jitter_s=0.04)
    viewer.watch(2.6, 10)  # a seek too small to be a gap
    viewer.watch(4.4, 3, rate=0)
    viewer.watch(4.6, 10)
    viewer.watch(6.6, 10, rate=2)
    viewer.watch(20, 5, rate=8)
    viewer.watch(1, 10)
    viewer.watch(3, 10, video="b")
    viewer.watch(5, 10, video=None)
    assert spans(worker) == [("a", 0, 10), ("a", 1, 10), ("a", 2.6, 10), ("a", 4.6, 10), ("a", 6.6, 19), ("b", 3, 10)]


def test_poses_from_before_a_seek_or_the_videos_start_are_not_given_its_time(worker):
    tap, times_s = worker.capture.open(), 0.2 * np.arange(20)
    send(tap, np.c_[times_s[:10], times_s[:10] - 0.8, np.zeros(10)], 1.0, "a")
    send(tap, np.c_[times_s[10:15], [1.2, 1.4, 1.6, 49.8, 50], np.zeros(5)], 50.0, "a")
    send(tap, np.c_[times_s[15:], 50.2 + times_s[:5], np.zeros(5)], 51.0, "a")
    assert spans(worker) == [("a", 0, 6), ("a", 50, 6)]


def test_history_from_before_a_gap_is_left_out(worker):
    send(worker.capture.open(), [[0, 0, 0], [5, 8.8, 0], [5.2, 9, 0]], 9.0, "a")
    assert spans(worker) == [("a", 8.8, 2)]


@pytest.mark.parametrize("start", [0, 8_500_000_000])
@pytest.mark.parametrize("each", [1, 25])
def test_a_stream_is_kept_whole_at_any_pace_and_on_a_live_clock(worker, each, start):
    trace = person(0, start=start)
    worker.watch([trace], each, flush_every=50)
    (recorded,) = read_traces([worker.record])
    assert recorded.start == start
    np.testing.assert_allclose(recorded.angles_deg, trace.angles_deg, atol=0.01)


@pytest.mark.parametrize("each", [1, 200])
def test_a_fast_tracker_is_thinned(worker, each):
    tap = worker.capture.open()
    for times_s in (np.arange(1, 2001) / 1000).reshape(-1, each):
        send(tap, np.c_[times_s, times_s, 0 * times_s], times_s[-1], "a")
    assert spans(worker) == [("a", 0, 11)]
    assert worker.counts["recorded_poses"] == 2 * playback.MOST_HZ + 1


@pytest.mark.parametrize("ticks", [10, 400])
def test_a_reconnect_to_the_same_worker_loses_nothing_and_repeats_nothing(worker, ticks):
    Viewer(worker, "ann").watch(0, ticks)
    back_s = 0.2 * ticks + 2
    Viewer(worker, "ann").resend(max(back_s - 60, 0), back_s).watch(back_s + 0.2, 5)
    assert spans(worker) == [("a", 0, ticks), ("a", 0.2 * ticks, 16)]
    assert len({trace.viewer for trace in read_traces([worker.record])}) == 1


def test_another_worker_leaves_the_resent_minute_out(worker):
    Viewer(worker, "ann").resend(20, 80).watch(80.2, 5)
    assert spans(worker) == [("a", 80, 6)]


def test_a_short_or_unnamed_first_history_is_kept(worker):
    Viewer(worker, "ann").resend(4, 10)
    Viewer(worker).resend(20, 80)
    assert spans(worker) == [("a", 4, 31), ("a", 20, 301)]


def test_streams_that_gave_nothing_are_counted_with_the_reason(worker):
    in_milliseconds = Viewer(worker)
    for step in range(5):
        send(in_milliseconds.tap, [[0.2 * step, 0, 0]], 200.0 * step)
    for viewer in (
        Viewer(worker),
        Viewer(worker).watch(0, 5, rate=0).watch(0, 5).watch(0, 5, video=None),
        Viewer(worker).watch(0, 5, video=None),
        Viewer(worker).watch(0, 5, rate=0),
        Viewer(worker).watch(-50, 5),
        in_milliseconds,
    ):
        viewer.tap.close()
    assert worker.counts == {f"unrecorded_streams/{r}": n for r, n in [("no_video", 1), ("rate", 1), ("clock", 2)]}


def test_memory_is_bounded_while_the_disk_is_stuck(worker, monkeypatch):
    monkeypatch.setattr(playback, "MAX_PENDING_POSES", 10)
    Viewer(worker).watch(0, 25)
    worker.flush()
    assert (worker.counts["recorded_poses"], worker.counts["recording_dropped"]) == (10, 15)
