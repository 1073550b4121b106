import subprocess
import sys

import pytest

from tests.service.store.streams import Worker, members, person, renamed, send
from tilehalo.store import recordings
from tilehalo.store.audiences import add_traces
from tilehalo.store.blocks import viewer_hash
from tilehalo.traces import read_traces


def spans(worker):
    return [(trace.start, len(trace.angles_deg)) for trace in read_traces([worker.record])]


def test_no_viewer_can_make_a_recording_unreadable(tmp_path):
    worker, videos = Worker(tmp_path, record=True), [" ", "\0", "NA", "007", "a\nb", "é" * 256]
    worker.feed([person(0, 5, video) for video in videos])
    odd = worker.capture.open()
    for now_s, time_s in [(-1e13, 0), (-1e13, 0), (0, 9e6), (0, 4e12), (0, 1e13), (0, -5), (1e13, 3)]:
        send(odd, [[now_s, 180, -90]] * 2, time_s, "odd")
    worker.flush()
    assert {trace.video for trace in read_traces([worker.record])} >= set(videos)


def test_a_stretch_is_joined_across_files_and_a_crashed_write_is_ignored(tmp_path):
    worker = Worker(tmp_path, learn=False, record=True)
    worker.watch([person(0, 50)])
    (worker.record / ".0123.draft").write_bytes(b"PAR1")
    assert spans(worker) == [(0, 50)]


def test_the_oldest_recordings_give_way_and_are_counted_and_nothing_else_does(tmp_path):
    worker = Worker(tmp_path, learn=False, record=True, record_bytes=100_000)
    (worker.record / "notes.txt").write_bytes(b"x" * 200_000)
    worker.watch([person(0, 120)])
    assert spans(worker) == [(60, 60)]
    assert worker.counts["recordings_deleted"] == 6
    assert (worker.record / "notes.txt").exists()


def test_a_failed_write_is_counted(tmp_path, monkeypatch):
    worker = Worker(tmp_path, learn=False, record=True)
    monkeypatch.setattr(recordings, "write_recording", lambda *_: (tmp_path / "gone" / "file").touch())
    with pytest.raises(FileNotFoundError):
        worker.watch([person(0, 10)])
    assert +worker.counts == {"recording_dropped": 10}


def test_a_recorded_name_is_a_hash_that_stands_for_the_same_member(tmp_path):
    worker = Worker(tmp_path, record=True)
    worker.watch([renamed(person(0), "ann@example.org"), renamed(person(1), None)], flush_every=75)
    traces = read_traces([worker.record])
    assert not any("ann" in trace.viewer for trace in traces)
    hashes = {viewer_hash(trace.viewer) for trace in traces}
    add_traces(tmp_path / "built", traces)
    assert members(worker.audience, 100) == members(tmp_path / "built", 100) == hashes
    assert len(hashes) == 2
    assert viewer_hash("ann@example.org") in hashes


def test_the_first_write_imports_nothing(tmp_path):
    """An import holds the GIL for up to a second, during which the worker would shed requests."""
    program = f"""
import sys, pathlib
from tests.service.store.streams import Worker, person
worker = Worker(pathlib.Path({str(tmp_path)!r}), record=True)
worker.feed([person(0)])
before = set(sys.modules)
worker.flush()
print(sorted(set(sys.modules) - before), worker.counts["recorded_poses"], worker.counts["learned_blocks"])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] 150 1\n"


def test_recording_does_not_load_pandas(tmp_path):
    """pyarrow would, wherever it is installed, and that adds 40 MB to a worker."""
    program = f"""
import sys, pathlib, importlib.util
from tilehalo.store.recordings import Recorder
Recorder(pathlib.Path({str(tmp_path)!r}), 10**6, print)
print(bool(importlib.util.find_spec("pandas")), "pyarrow" in sys.modules, "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True True False\n"
