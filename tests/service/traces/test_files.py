import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from tilehalo.errors import TraceError
from tilehalo.traces import Trace, files, read_path, read_traces, write_rows, write_traces

SHARED = Path(__file__).parents[4] / "shared" / "data"


def record(path, time_s, **options):
    count = len(time_s)
    write_rows(path, ["film"] * count, ["ada"] * count, time_s, np.array(time_s) * 10, [0] * count, **options)


def spans(*paths):
    return [(trace.source, trace.start, len(trace.angles_deg)) for trace in read_traces(paths)]


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_traces_come_back_as_written_even_where_they_meet_in_time(tmp_path, suffix):
    rng = np.random.default_rng(0)
    labels = [("a", "1", "train", 0), ("a", "1", "train", 20), ("a", "1", "train", 5), ("b", "2", None, -3)]
    traces = [Trace("out", *label, rng.uniform(-90, 90, (20, 2)).astype(np.float32)) for label in labels]
    write_traces(tmp_path / "new" / f"out{suffix}", traces)
    (path,) = (tmp_path / "new").iterdir()
    again = read_traces([path])
    assert [(trace.video, trace.viewer, trace.split, trace.start) for trace in again] == labels
    np.testing.assert_array_equal([trace.angles_deg for trace in again], [trace.angles_deg for trace in traces])


def test_a_folder_is_one_source_and_a_viewing_runs_on_across_its_files(tmp_path):
    folder = tmp_path / "day.1"
    record(folder / "1.parquet", [0, 0.1, 0.3])
    record(folder / "2.parquet", [])
    record(folder / "later" / "3.csv", [0.5, 0.8])
    (folder / ".trash").mkdir()
    for name in [".1f.draft", "._1.parquet", "notes.txt", ".trash/0.parquet"]:
        (folder / name).write_text("not traces")
    (trace,) = read_traces([folder])
    assert trace.source == "day.1"
    np.testing.assert_allclose(trace.angles_deg[:, 0], [0, 2, 4, 6, 8], atol=1e-5)


def test_a_recording_deleted_while_its_folder_is_read_is_passed_over(tmp_path, monkeypatch):
    record(tmp_path / "2.parquet", [0, 0.2])
    monkeypatch.setattr(files, "visible_files", lambda folder: [folder / "1.parquet", folder / "2.parquet"])
    assert spans(tmp_path) == [(tmp_path.name, 0, 2)]


def test_recordings_are_cut_by_stretch_and_odd_seeks_leave_them_readable(tmp_path):
    record(tmp_path / "a.parquet", [0, 0.2, 0.4, 0.6], stretch=[0, 0, 1, 1])
    record(tmp_path / "b.parquet", [30, 20, 10, 1e6])
    assert spans(tmp_path / "a.parquet") == [("a", 0, 2), ("a", 2, 2)]
    assert [start for _, start, _ in spans(tmp_path / "b.parquet")] == [150, 100, 50, 5_000_000]


def test_sources_of_one_name_stay_apart_and_one_named_twice_counts_once(tmp_path):
    one, two = tmp_path / "1" / "a.parquet", tmp_path / "2" / "a.parquet"
    record(one, [0])
    record(two, [0])
    assert spans(one, two, one) == [(str(one), 0, 1), (str(two), 0, 1)]


def test_missing_and_empty_sources_are_refused(tmp_path):
    with pytest.raises(TraceError, match="no such file or folder"):
        read_traces([tmp_path / "a.csv"])
    with pytest.raises(TraceError, match="holds no file that ends in"):
        read_traces([tmp_path])


def test_a_refused_write_leaves_the_old_file(tmp_path):
    record(tmp_path / "a.parquet", [0, 0.2])
    with pytest.raises(TraceError, match="was not written, row 2: time_s is nan"):
        record(tmp_path / "a.parquet", [0, np.nan])
    with pytest.raises(TraceError, match=r"ends in \.parquet or \.csv"):
        record(tmp_path / "a.xlsx", [0])
    assert spans(tmp_path) == [(tmp_path.name, 0, 2)]


@pytest.mark.parametrize(
    "text",
    [
        "time_s,yaw_deg,pitch_deg\n0,1,1\n0.1,1,1\n7.01,190.1,2\n7.02,3,4\n",
        "viewer,time_s,yaw_deg,pitch_deg\na,7,1,1\nb,7.01,190.1,2\na,7.015,1,1\nb,7.02,3,4\n",
    ],
)
def test_a_path_is_the_last_stretch_as_it_stands(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    times_s, angles_deg = read_path(tmp_path / "a.csv")
    assert (times_s.tolist(), angles_deg.tolist()) == ([7.01, 7.02], [[190.1, 2], [3, 4]])


def test_importing_the_package_leaves_pyarrow_out():
    code = "import sys, tilehalo.traces; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data")
@pytest.mark.parametrize(
    ("name", "count"), [("david2018", 1083), ("wu2017", 863), ("jin2022", 2267), ("nasrabadi2019", 839)]
)
def test_the_public_corpus_comes_back_unchanged(name, count):
    traces = read_traces([SHARED / f"{name}.parquet"])
    table = pq.read_table(SHARED / f"{name}.parquet").sort_by([("video", "ascending"), ("viewer", "ascending")])
    assert len(traces) == count
    expected = np.column_stack([table["yaw_deg"], table["pitch_deg"]]).astype(np.float32)
    np.testing.assert_array_equal(np.concatenate([trace.angles_deg for trace in traces]), expected)
