import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tilehalo.errors import TraceError
from tilehalo.traces import upload

ROWS = [(step / 10, 20 + step, -step) for step in range(12)]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def stretches(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return [[tuple(pose) for pose in each] for each in json.loads(upload.to_json(tmp_path / "a.csv"))["stretches"]]


@pytest.mark.parametrize(
    "text",
    [
        "time_s,yaw_deg,pitch_deg\n" + lines(ROWS[::-1]),
        "My yaw_deg log;;\ntime_s;yaw_deg;pitch_deg\n" + lines(ROWS, ";").replace(".", ","),
        "Time (s)\tYaw (deg)\tPitch (deg)\n" + lines(ROWS, "\t"),
    ],
    ids=["newest first", "a title that names a column", "units in the header"],
)
def test_files_as_people_save_them_play_whole(tmp_path, text):
    assert stretches(tmp_path, text) == [ROWS]


@pytest.mark.parametrize("spread", [1, 5])
def test_swapped_rows_do_not_end_the_trace(tmp_path, spread):
    rows = [(time_s * spread, *view) for time_s, *view in ROWS]
    played = stretches(tmp_path, "time_s,yaw_deg,pitch_deg\n" + lines([*rows[:3], rows[4], rows[3], *rows[5:]]))
    assert (played[0][0], played[-1][-1]) == (rows[0], rows[-1])
    assert sum(map(len, played)) >= len(rows) - 1


def test_a_fast_tracker_is_thinned_and_gaps_part_stretches(tmp_path):
    rows = [(start + step / 1000, 50, 0) for start in (0, 60) for step in range(1000)]
    played = stretches(tmp_path, "time_s,yaw_deg,pitch_deg\n" + lines(rows))
    assert [(len(each), each[-1][0]) for each in played] == [(30, 0.999), (30, 60.999)]


def test_a_small_file_that_unpacks_past_the_memory_limit_is_refused():
    names = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * (1 << 20)])
    sink, zero = io.BytesIO(), np.zeros(1000)
    table = pa.table({"viewer": names, "time_s": zero, "yaw_deg": zero, "pitch_deg": zero})
    pq.write_table(table, sink, compression="zstd")
    with pytest.raises(TraceError, match="too large to play"):
        upload.read_upload(sink.getvalue())
