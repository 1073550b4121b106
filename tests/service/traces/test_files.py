import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.recordings import write_rows
from tilehalo.errors import TraceError
from tilehalo.traces import Trace, files, read_path, read_traces, write_traces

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


def table(path, time_s, yaw_deg, pitch_deg=0, more=""):
    rows = np.column_stack(np.broadcast_arrays(time_s, yaw_deg, pitch_deg)).tolist()
    path.write_text(
        "video,viewer,time_s,yaw_deg,pitch_deg\n" + "".join(f"v,w,{t},{y},{p}\n" for t, y, p in rows) + more
    )
    return path


both_readers = pytest.mark.parametrize("read", [read_path, lambda path: read_traces([path])], ids=["path", "traces"])
TIME_S = np.arange(40) / 5


@both_readers
@pytest.mark.parametrize("yaw", [np.sin(TIME_S), 5.5 + 0.1 * TIME_S, (TIME_S / 2 + 5) % (2 * np.pi) - np.pi])
def test_radians_are_named(tmp_path, read, yaw):
    with pytest.raises(TraceError, match=r"line 2: .* look like radians"):
        read(table(tmp_path / "a.csv", TIME_S, yaw, 0.03 * TIME_S))


@pytest.mark.parametrize(
    "yaw_deg",
    [np.zeros(40), np.random.default_rng(0).normal(2, 0.3, 40), 360 + np.sin(TIME_S), TIME_S[:10], 20 + TIME_S / 9],
    ids=["fixed", "trembling", "said to be degrees", "brief", "off centre"],
)
def test_a_calm_viewer_is_not_taken_for_radians(tmp_path, yaw_deg):
    _, angles_deg = read_path(table(tmp_path / "a.csv", TIME_S[: len(yaw_deg)], yaw_deg))
    np.testing.assert_array_equal(angles_deg[:, 0], yaw_deg)


def test_traces_that_tilehalo_wrote_are_never_taken_for_radians(tmp_path):
    write_traces(tmp_path / "a.parquet", [Trace("a", "v", "w", None, 0, np.outer(TIME_S / 9, [1, 0]))])
    assert spans(tmp_path / "a.parquet") == [("a", 0, 40)]


def test_a_pitch_rounded_past_a_pole_is_the_pole(tmp_path):
    path = table(tmp_path / "a.csv", [0, 0.2], 30, [-90.00001, 90.000004])
    assert read_path(path)[1][:, 1].tolist() == read_traces([path])[0].angles_deg[:, 1].tolist() == [-90, 90]


@both_readers
@pytest.mark.parametrize(
    ("row", "cause"),
    [("Sum,,0.2,70,0", "viewer is empty"), (",,0.2,70,0", "video is empty"), ("v,Total,0.2,70,0", "sums")],
)
def test_a_row_of_totals_is_refused(tmp_path, read, row, cause):
    with pytest.raises(TraceError, match=f"line 4: .*{cause}"):
        read(table(tmp_path / "a.csv", [0, 0.2], [30, 40], more=row))


def test_a_path_runs_through_jitter_and_starts_after_a_pause(tmp_path):
    path = table(tmp_path / "a.csv", [0, 0.2, 0.2, 0.2, 0.3, 0.29, 0.4], [10, 11, 50, 90, 91, 92, 93])
    times_s, angles_deg = read_path(path)
    assert (times_s.tolist(), angles_deg[:, 0].tolist()) == ([0.2, 0.3, 0.4], [90, 91, 93])


def test_no_file_that_looks_like_data_is_skipped_in_silence(tmp_path, caplog):
    for number, name in enumerate(["a.csv", "b.CSV ", "c.csv.bak", "d.txt"]):
        table(tmp_path / name, 100 * number + TIME_S, 30)
    (tmp_path / "notes.txt").write_text("Recorded on 3 May.")
    assert [start for _, start, _ in spans(tmp_path)] == [0, 500]
    (message,) = caplog.messages
    assert ["c.csv.bak" in message, "d.txt" in message, "notes" in message] == [True, True, False]


def test_recordings_named_one_by_one_are_one_source(tmp_path):
    record(tmp_path / "1.parquet", [0, 0.2])
    record(tmp_path / "2.parquet", [0.4, 0.6])
    assert spans(tmp_path / "2.parquet", tmp_path / "1.parquet") == [(tmp_path.name, 0, 4)]


def test_a_folders_rows_are_never_all_in_memory(tmp_path, monkeypatch):
    count, rows = 40, 5000
    monkeypatch.setattr(files, "PART_ROWS", rows)
    for number in range(count):
        record(tmp_path / f"{number:02}.parquet", (number * rows + np.arange(rows)) / 50)
    tracemalloc.start()
    try:
        assert spans(tmp_path) == [(tmp_path.name, 0, count * rows // 10 + 1)]
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < count * rows * 8  # a row's three numbers take 24


def test_importing_the_package_leaves_pyarrow_out():
    code = "import sys, tilehalo.traces; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data")
@pytest.mark.parametrize(
    ("name", "count"),
    [("david2018", 1083), ("wu2017", 863), ("jin2022", 2267), ("nasrabadi2019", 839), ("xu2018", 6654)],
)
def test_the_public_corpus_comes_back_unchanged(name, count):
    traces = read_traces([SHARED / f"{name}.parquet"])
    table = pq.read_table(SHARED / f"{name}.parquet").sort_by([("video", "ascending"), ("viewer", "ascending")])
    assert len(traces) == count
    expected = np.column_stack([table["yaw_deg"], table["pitch_deg"]]).astype(np.float32)
    np.testing.assert_array_equal(np.concatenate([trace.angles_deg for trace in traces]), expected)
