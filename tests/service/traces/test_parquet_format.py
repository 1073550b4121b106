import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tilehalo.errors import TraceError
from tilehalo.traces import parquet_format, read_traces, write_traces

COLUMNS = {
    "video": ["a"] * 2,
    "viewer": ["7"] * 2,
    "time_s": [600.2, 600.4],
    "yaw_deg": [1.0, 2],
    "pitch_deg": [3.0, 4],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "heads.parquet"


def read(path, **changes):
    pq.write_table(pa.table(COLUMNS | changes), path)
    return read_traces([path])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"viewer": [7, 7]},
        {"video": pa.array(["a", "a"]).dictionary_encode(), "viewer": pa.array(["7", "7"], pa.large_string())},
        {"time_s": pa.array([600.2, 600.4], pa.float32()), "yaw_deg": [1, 2], "pitch_deg": ["3", "4.0"]},
        {"split": [None, None], "gaze": [[1], [2]]},
    ],
)
def test_files_of_other_tools_are_read(path, changes):
    (trace,) = read(path, **changes)
    assert (trace.video, trace.viewer, trace.split, trace.start) == ("a", "7", None, 3001)
    assert trace.angles_deg.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"yaw_deg": [1, None]}, "row 2: yaw_deg is nan"),
        ({"pitch_deg": [float("nan"), 0]}, "row 1: pitch_deg is nan"),
        ({"viewer": ["7", None]}, "row 2: viewer is empty"),
        ({"time_s": pa.array([0, 200], pa.timestamp("ms"))}, "time_s has the type timestamp"),
        ({"video": [["a"], ["a"]]}, "video has the type list"),
    ],
)
def test_a_fault_names_its_row(path, changes, message):
    with pytest.raises(TraceError, match=f"heads.parquet.* {message}"):
        read(path, **changes)


def test_written_files_have_a_version_and_a_newer_one_is_refused(path):
    write_traces(path, read(path))
    table = pq.read_table(path)
    assert table.schema.metadata[b"tilehalo.traces.version"] == b"1"
    pq.write_table(table.replace_schema_metadata({"tilehalo.traces.version": "2"}), path)
    with pytest.raises(TraceError, match=r"version '2'.*upgrade"):
        read_traces([path])


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:30] + b"x" + data[31:]]
)
def test_a_damaged_file_is_refused(path, damage):
    write_traces(path, read(path))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TraceError, match="damaged, or not Parquet"):
        read_traces([path])


def test_too_many_rows_are_refused(path, monkeypatch):
    monkeypatch.setattr(parquet_format, "MAX_ROWS", 1)
    with pytest.raises(TraceError, match="2 rows is over the limit of 1"):
        read(path)
