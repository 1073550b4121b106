import csv

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tilehalo.errors import TraceError
from tilehalo.traces import Trace, read_traces, write_traces

HEADER = "video,viewer,split,time_s,yaw_deg,pitch_deg\n"
PLAIN = HEADER + "café,007,new_video,0.2,10.5,2.25\ncafé,007,new_video,0.4,-11.5,2.5\ncafé,007,new_video,0.6,12.125,3\n"


def each_line(change):
    return "".join(change(line) + "\n" for line in PLAIN.splitlines())


SAVED = {
    "plain": PLAIN,
    "byte order mark": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr under a title": ("Title\n\n" + PLAIN).replace("\n", "\r"),
    "no final newline": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(",", '","').replace(".", ",") + '"'),
    "spaces": PLAIN.replace(",", " , "),
    "header in words": PLAIN.replace(HEADER, "Video,VIEWER,Split,Time (s),Yaw [deg],pitch deg\n"),
    "column order": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "index and empty columns": each_line(lambda line: f"x,{line},"),
    "title rows": 'sep=,\r\n"Video, viewer: 5" study\r\n\r\nVideo,Viewer\r\n' + PLAIN,
    "empty rows": PLAIN.replace("2.25\n", "2.25\n\n  \n,,,,,\n,,\n"),
    "split in another case": PLAIN.replace("new_video", "New Video", 1),
    "decomposed accent": PLAIN.replace("é", "e\u0301", 1),
    "exponent and signs": PLAIN.replace("10.5", "+1.05E1").replace("-", "−").replace("0.2", ".2"),
}


def read(tmp_path, content):
    path = tmp_path / "heads.CSV"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_traces([path])


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_reads_the_same(tmp_path, way):
    (trace,) = read(tmp_path, SAVED[way])
    assert (trace.source, trace.video, trace.viewer, trace.split, trace.start) == (
        "heads",
        "café",
        "007",
        "new_video",
        1,
    )
    assert trace.angles_deg.tolist() == [[10.5, 2.25], [-11.5, 2.5], [12.125, 3]]


WRONG = {
    "line 3: yaw_deg is 'NaN'; write a plain number": PLAIN.replace("-11.5", "NaN"),
    "line 3: yaw_deg is empty": PLAIN.replace("-11.5", ""),
    "line 3: yaw_deg is inf": PLAIN.replace("-11.5", "1e999"),
    "line 4: time_s is 1e+300": PLAIN.replace("0.6", "1e300"),
    "line 8: pitch_deg is 90.5; give degrees from -90": "Title\n"
    + PLAIN.replace("2.25\n", "2.25\n\n,,,,,\n  \n").replace(",3\n", ",90.5\n"),
    "line 5: pitch_deg is 'x'": PLAIN.replace("café", '"two\nlines"', 1).replace(",3\n", ",x\n"),
    "line 3: time_s steps by 200 to 400": PLAIN.replace(",0.2", ",200").replace("0.4", "400").replace("0.6", "600"),
    "line 4: time_s is 1.8e+09, over 24 hours": PLAIN.replace("0.6", "1800000000"),
    "line 3: 7 cells, not 6": PLAIN.replace("-11.5", "-11,5"),
    "line 4: 4 cells, not 6": PLAIN.removesuffix(",12.125,3\n"),
    "line 5: viewer is empty": PLAIN + "Total,,,1.2,11.125,7.75\n",
    "line 2: video is 'xxx": PLAIN.replace("café", "x" * 257),
    "line 2: time_s is '1,200'; the comma may mark thousands": HEADER + 'a,b,,"1,200",1,2\n',
    "line 3: time_s is '1,000'; elsewhere time_s is '999.8'": HEADER + 'a,b,,999.8,1,2\na,b,,"1,000",1,2\n',
    "line 1: no column viewer among": PLAIN.replace("viewer", "user"),
    "line 1: two columns are named time_s": PLAIN.replace("split", "Time_S"),
    "line 2: unexpected end of data; close the quote": each_line(lambda line: line + ",note").replace(
        "25,n", '25,"n', 1
    ),
    "line 1: over 65,536 characters": "x" * 100_000,
    "found no header with the columns time_s, yaw_deg, pitch_deg; the first line is 'café": PLAIN.removeprefix(HEADER),
    "the first line is empty": "",
    "holds no head motion": HEADER,
    "not UTF-8 text; save it as CSV UTF-8": PLAIN.encode("utf-16"),
    "not UTF-8": (HEADER + "a,b,,0,0,0\n" * 2000).encode() + "café,b,,0,0,0\n".encode("cp1252"),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_fault_names_its_file_line_and_value(tmp_path, message):
    with pytest.raises(TraceError) as caught:
        read(tmp_path, WRONG[message])
    assert str(caught.value).startswith(str(tmp_path / "heads.CSV"))
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_file_of_several_blocks_keeps_its_viewings_and_line_numbers(tmp_path):
    count = 40_000
    text = HEADER + "".join(f"{'v' * 200},{i % 2},,{i // 2 / 5},{i % 2},0\n" for i in range(count))
    found = [(trace.viewer, len(trace.angles_deg), trace.angles_deg[:, 0].mean()) for trace in read(tmp_path, text)]
    assert found == [("0", count / 2, 0), ("1", count / 2, 1)]
    with pytest.raises(TraceError, match=f"line {count + 2}: time_s is 'oops'"):
        read(tmp_path, text + "a,b,,oops,0,0\n")


def trace_named(name):
    return Trace("source", name, name, None, 0, np.zeros((2, 2), np.float32))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text(st.sampled_from("aé\u0301 \t\r\n,;'\"=-0\x00\xa0\ufeff"), min_size=1, max_size=6))
@example("'")
@example("a ")
@example("NULL")
def test_any_name_comes_back_exactly(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("names") / "out.csv"
    write_traces(path, [trace_named(name)])
    assert [(trace.video, trace.viewer) for trace in read_traces([path])] == [(name, name)]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", "007", "1e5", "1/2", "TRUE", "Mar-1"]
    write_traces(tmp_path / "out.csv", [trace_named(name) for name in [*risky, "david2018-1", "Marina"]])
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row["video"] for row in csv.DictReader(file)][::2]
    assert cells == [*(f"'{name}" for name in risky), "david2018-1", "Marina"]
