import subprocess
import sys

import numpy as np
import pytest

from tests.server import serve, until
from tests.service.api.wire import PLAIN, ask, call, stream, tuned
from tilehalo.request.schema import Video
from tilehalo.store import recordings
from tilehalo.store.audiences import add_traces, block_path
from tilehalo.store.recordings import Recorder, Recording
from tilehalo.traces import read_traces


class Viewer:
    """Sends one pose every 0.2 s. Yaw is the video's clock, so a trace shows whether each pose got its own time."""

    def __init__(self, recorder):
        self.recording, self.now_s = Recording(recorder), 1000.0

    def watch(self, start_s, steps, rate=1.0, video="a", jitter_s=0.0):
        for step in range(steps):
            self.now_s += 0.2
            time_s = start_s + 0.2 * step * rate
            state = video and Video(id=video, time_s=time_s + jitter_s * (step % 2), rate=rate)
            self.recording.add(state, np.array([[self.now_s, time_s, 0.0]]), reset=False)


@pytest.fixture
def recorder(tmp_path):
    return Recorder(tmp_path / "recordings", 10**9)


def flush(recorder):
    recorder.write(recorder.take()[0])


def spans(recorder):
    traces = read_traces([recorder.directory])
    for trace in traces:
        np.testing.assert_allclose(
            trace.angles_deg[:, 0], 0.2 * (trace.start + np.arange(len(trace.angles_deg))), atol=0.01
        )
    return sorted((t.video, round(0.2 * t.start, 1), len(t.angles_deg)) for t in traces)


def test_a_trace_is_cut_at_each_seek_pause_and_change_of_rate_or_video(recorder):
    viewer = Viewer(recorder)
    viewer.watch(0, 10, jitter_s=0.04)
    viewer.watch(2.6, 10)  # a seek too small to be a gap
    viewer.watch(4.4, 3, rate=0)
    viewer.watch(4.6, 10)
    viewer.watch(6.6, 10, rate=2)
    viewer.watch(20, 5, rate=8)
    viewer.watch(1, 10)
    viewer.watch(3, 10, video="b")
    viewer.watch(5, 10, video=None)
    flush(recorder)
    assert spans(recorder) == [("a", 0, 10), ("a", 1, 10), ("a", 2.6, 10), ("a", 4.6, 10), ("a", 6.6, 19), ("b", 3, 10)]


def test_poses_from_before_a_seek_or_the_videos_start_are_not_given_its_time(recorder):
    recording = Recording(recorder)
    times_s = 0.2 * np.arange(20)
    recording.add(Video(id="a", time_s=1.0), np.c_[times_s[:10], times_s[:10] - 0.8, np.zeros(10)], False)
    recording.add(Video(id="a", time_s=50.0), np.c_[times_s[10:15], [1.2, 1.4, 1.6, 49.8, 50], np.zeros(5)], False)
    recording.add(Video(id="a", time_s=51.0), np.c_[times_s[15:], 50.2 + times_s[:5], np.zeros(5)], False)
    flush(recorder)
    assert spans(recorder) == [("a", 0, 6), ("a", 50, 6)]


def test_history_from_before_a_gap_is_left_out(recorder):
    Recording(recorder).add(Video(id="a", time_s=9.0), np.array([[0, 0, 0], [5, 8.8, 0], [5.2, 9, 0.0]]), False)
    assert recorder.pending_poses == 2


def test_no_viewer_can_make_a_recording_unreadable(recorder):
    videos = [" ", "\0", "NA", "007", "a\nb", "é" * 256]
    for video in videos:
        Viewer(recorder).watch(0, 5, video=video)
    odd = Recording(recorder)
    for now_s, time_s in [(-1e13, 0), (-1e13, 0), (0, 9e6), (0, 1e13), (0, -5), (1e13, 3)]:
        odd.add(Video(id="odd", time_s=time_s), np.array([[now_s, 180, -90.0]] * 2), False)
    flush(recorder)
    assert {trace.video for trace in read_traces([recorder.directory])} >= set(videos)


def test_a_stretch_is_joined_across_files_and_a_crashed_write_is_ignored(recorder):
    viewer = Viewer(recorder)
    for part in range(5):
        viewer.watch(2 * part, 10)
        flush(recorder)
    (recorder.directory / ".0123.draft").write_bytes(b"PAR1")
    assert spans(recorder) == [("a", 0, 50)]


def test_the_oldest_recordings_give_way_and_nothing_else_does(tmp_path):
    recorder = Recorder(tmp_path, 100_000)
    (tmp_path / "notes.txt").write_bytes(b"x" * 200_000)
    viewer = Viewer(recorder)
    for part in range(12):
        viewer.watch(2 * part, 10)
        flush(recorder)
    assert spans(recorder) == [("a", 12, 60)]
    assert (tmp_path / "notes.txt").exists()


def test_memory_is_bounded_while_the_disk_is_stuck(recorder, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_PENDING_POSES", 10)
    Viewer(recorder).watch(0, 25)
    assert (recorder.pending_poses, recorder.take()[1]) == (10, 15)


def test_a_server_records_streams_that_name_a_video_and_serves_the_audience_made_of_them(tmp_path):
    record, audience = tmp_path / "record", tmp_path / "audience"
    audience.mkdir()
    video = {"id": "../=a,b", "time_s": 2.0}
    with serve("--record", record, "--audience", audience, command=tuned("worker", "RECORD_EVERY_S", 1)) as server:
        assert call(server, PLAIN | {"video": video})[1]["audience"] == 0
        for named in (True, True, False):
            with stream(server) as websocket:
                for step in range(50):
                    state = {"video": video | {"time_s": 0.2 * step}} if named else {}
                    ask(websocket, {"history": [[-step, 5]], "format": "omaf", "yaw_offset_deg": 10} | state)
        until(lambda: server.metric("recorded_poses_total") == 100)
        traces = read_traces([record])
        assert len({trace.viewer for trace in traces}) == 2
        for trace in traces:
            assert (trace.video, trace.start) == (video["id"], 0)
            np.testing.assert_allclose(trace.angles_deg, [[10 + step, 5] for step in range(50)], atol=0.01)

        add_traces(audience, traces)
        until(lambda: call(server, PLAIN | {"video": video})[1]["audience"] == 2)
        block_path(audience, (video["id"], 0)).write_bytes(b"damaged")
        until(lambda: server.metric("audience_errors_total") >= 1 and server.events("an audience file is damaged"))
        until(lambda: call(server, PLAIN | {"video": video})[1]["audience"] == 0)

        with stream(server) as websocket:
            ask(websocket, PLAIN | {"video": video})
        assert server.stop() == 0
    assert len(read_traces([record])) == 3


def test_the_first_write_imports_nothing(tmp_path):
    """An import holds the GIL for up to a second, during which the worker would shed requests."""
    program = f"""
import sys, pathlib, numpy
from tilehalo.request.schema import Video
from tilehalo.store.recordings import Recorder, Recording
recorder = Recorder(pathlib.Path({str(tmp_path)!r}), 10**6)
Recording(recorder).add(Video(id="film", time_s=1.0), numpy.array([[0, 0, 0], [0.2, 1, 0]]), False)
before = set(sys.modules)
recorder.write(recorder.take()[0])
print(sorted(set(sys.modules) - before))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
    assert len(list(tmp_path.iterdir())) == 1
