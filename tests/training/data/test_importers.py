from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import distance_deg, to_angles, to_direction
from tilehalo.traces import read_traces
from tilehalo_training.data.importers import import_traces

SHARED = Path(__file__).parents[4] / "shared" / "data"
PATH_DEG = [[0, 0], [90, 0], [0, 30]]
"""Ahead, right, up: what each of the files below says."""
COS = np.cos(np.radians(30))
DAVID = [[0, 0.5, 0.5, 0, 200, 1, 6], [1, 0.75, 0.5, 200, 200, 7, 12], [2, 0.5, 1 / 3, 400, 200, 13, 18]]
NETLLM = [[0, 25, 0, 0], [0.2, 0, 0, 90], [0.4, 90, 0, 30]]
FILES = {
    "david2018": ("4_Ocean_fixations.csv", DAVID, "david2018-4_Ocean", "david2018-0"),
    "rondon": (
        "4_Ocean/12",
        [[0, -1, 0, 0], [0.2, 0, -1, 0], [0.4, -COS, 0, 0.5]],
        "david2018-4_Ocean",
        "david2018-12",
    ),
    "wu2017": ("video3/5Hz/simple_5Hz_user12.csv", NETLLM, "wu2017-3", "wu2017-12"),
    "jin2022": ("video3/5Hz/simple_5Hz_user12.csv", NETLLM, "jin2022-3", "jin2022-12"),
    "nasrabadi2019": (
        "AB12/AB12_7.csv",
        [[t, 0, 0, 0, 1, *vector] for t, vector in [(0, (0, 0, 1)), (0.2, (1, 0, 0)), (0.4, (0, 0.5, COS))]],
        "nasrabadi2019-7",
        "nasrabadi2019-AB12",
    ),
    "xu2018": (
        "p012/007._2017-10-13-10-28_ori_0.txt",
        [["frame", 1 + 2 * i, "forward", x, 1 - y, "eye", "NaN", 0.5] for i, (_, x, y, *_) in enumerate(DAVID)],
        "xu2018-7",
        "xu2018-12",
    ),
}


def save(path, rows, style=str):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(style("".join(",".join(map(str, row)) + "\n" for row in rows)), encoding="utf-8")
    return path


def resaved(text):
    return "\ufeffExport\n\n" + text.replace(",", ";").replace(".", ",").replace("\n", ";\n")


@pytest.mark.parametrize("style", [str, resaved])
@pytest.mark.parametrize("layout", FILES)
def test_each_layout_from_a_file_and_from_a_folder(tmp_path, caplog, layout, style):
    name, rows, video, viewer = FILES[layout]
    path = save(tmp_path / name, rows, style)
    if layout == "xu2018":
        save(tmp_path / "frame_rates.csv", [["Video", "FPS"], ["006", 25], ["007", 10.0]], style)
    for other in ["LICENSE", "README.md", f"._{path.name}"]:
        path.with_name(other).write_text("not a trace")
    for source in (path, tmp_path):
        (trace,) = import_traces(source, layout)
        assert (trace.video, trace.viewer, trace.split, trace.start) == (video, viewer, None, 0)
        np.testing.assert_allclose(trace.angles_deg, PATH_DEG, atol=1e-4)
    assert not caplog.messages


@pytest.mark.parametrize("name", ["AB12/AB12_8 .csv", "AB12/ AB12_8.csv", "AB12 /AB12_ 8.CSV "])
def test_a_stray_space_in_a_name_changes_nothing(tmp_path, name):
    for each in (name, FILES["nasrabadi2019"][0]):
        save(tmp_path / each, FILES["nasrabadi2019"][1])
    names = {(trace.video, trace.viewer) for trace in import_traces(tmp_path, "nasrabadi2019")}
    assert names == {(f"nasrabadi2019-{video}", "nasrabadi2019-AB12") for video in (7, 8)}


@pytest.mark.parametrize("name", ["AB12/AB12_8 (1).csv", "AB12/AB12_8.txt", "AB12/AB12-8"])
def test_data_under_another_name_is_reported(tmp_path, caplog, name):
    for each in (name, FILES["nasrabadi2019"][0]):
        save(tmp_path / each, FILES["nasrabadi2019"][1])
    assert len(import_traces(tmp_path, "nasrabadi2019")) == 1
    assert name in caplog.text


def test_xu_takes_a_viewers_first_file_and_needs_its_frame_rate(tmp_path, caplog):
    name, rows, *_ = FILES["xu2018"]
    save(tmp_path / name, rows)
    second = save(tmp_path / name.replace("10-28", "11-02"), rows[:1])
    with pytest.raises(TraceError, match=r"no clock; put frame_rates\.csv"):
        import_traces(tmp_path, "xu2018")
    save(tmp_path / "frame_rates.csv", [["video", "fps"], [70, 10]])
    with pytest.raises(TraceError, match="no row for the video '7'"):
        import_traces(tmp_path, "xu2018")
    save(tmp_path / "frame_rates.csv", [["fps", "video"], [5, 7]])
    (trace,) = import_traces(tmp_path, "xu2018")
    assert len(trace.angles_deg) == 5
    assert second.name in caplog.text


def test_euler_angles_agree_with_scipy(tmp_path):
    euler = np.random.default_rng(0).uniform(-180, 180, (50, 3))
    (trace,) = import_traces(save(tmp_path / FILES["wu2017"][0], np.c_[np.arange(50) / 5, euler]), "wu2017")
    right, up, ahead = Rotation.from_euler("ZXY", euler, degrees=True).apply([0, 0, 1]).T
    assert distance_deg(trace.angles_deg, to_angles(np.c_[ahead, right, up])).max() < 1e-4


def test_a_missing_row_does_not_shift_later_viewers(tmp_path):
    traces = import_traces(save(tmp_path / FILES["david2018"][0], DAVID + DAVID[1:] + DAVID), "david2018")
    assert [(trace.viewer[-1], trace.start) for trace in traces] == [("0", 0), ("1", 1), ("2", 0)]


def test_a_renamed_file_and_a_prefix(tmp_path, monkeypatch):
    monkeypatch.chdir(save(tmp_path / "walk" / "ada.txt", NETLLM).parent)
    (trace,) = import_traces(Path("ada.txt"), "wu2017", prefix="lab")
    assert (trace.video, trace.viewer) == ("lab-walk", "lab-ada")


@pytest.mark.parametrize(
    ("rows", "layout", "message"),
    [
        (NETLLM, "rondon", "line 1: x, y, z has the length 25"),
        (FILES["rondon"][1], "wu2017", "unit vectors, not angles"),
        (FILES["nasrabadi2019"][1], "jin2022", "line 1: 8 cells, not 4 numbers"),
        ([[0, 10, 0.5, 0, 200, 1, 6]], "david2018", "line 1: longitude and latitude"),
        ([["NaN", 1, 2, 3], *NETLLM], "wu2017", "line 1: seconds is 'NaN'"),
        ([["NaN", "NaN", "NaN", 3], *NETLLM], "wu2017", "line 1: seconds is 'NaN'"),
        ([*NETLLM, [0.6, "1e999", 2, 3]], "wu2017", "line 4: a number is too large"),
        ([[t, 1, 2, 3] for t in (0, 200, 400)], "wu2017", "line 2: .*milliseconds"),
        ([[t / 5, 0, 0.1, t / 20] for t in range(30)], "jin2022", "look like radians"),
        ([], "wu2017", "found no row of 4 numbers"),
        (NETLLM, "wu", "no layout 'wu'; choose david2018"),
    ],
)
def test_a_wrong_file_or_layout_is_refused(tmp_path, rows, layout, message):
    with pytest.raises(TraceError, match=message):
        import_traces(save(tmp_path / "a.csv", rows), layout)


def test_a_folder_of_no_or_of_two_data_sets_is_refused(tmp_path):
    for name in ("Jin2022", "Wu2017"):
        save(tmp_path / name / FILES["wu2017"][0], NETLLM)
    with pytest.raises(TraceError, match="one data set at a time"):
        import_traces(tmp_path, "wu2017")
    with pytest.raises(TraceError, match=r"no file like VIDEO_fixations\.csv"):
        import_traces(tmp_path, "david2018")


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data")
@pytest.mark.parametrize(
    ("layout", "count"),
    [("david2018", 114), ("rondon", 3), ("wu2017", 2), ("jin2022", 2), ("nasrabadi2019", 2), ("xu2018", 2)],
)
def test_published_files_give_the_corpus(layout, count):
    traces = import_traces(SHARED / "raw" / layout, layout)
    corpus = {(trace.video, trace.viewer): trace for trace in read_traces([SHARED / f"{traces[0].source}.parquet"])}
    assert len(traces) == count
    for trace in traces:
        right = corpus[trace.video, trace.viewer.replace("0EUCC2", "0")]  # the corpus numbers Nasrabadi's viewers
        assert (trace.start, trace.angles_deg.shape) == (right.start, right.angles_deg.shape)
        error = distance_deg(trace.angles_deg, right.angles_deg)
        assert np.median(error) < 0.02  # it is rounded, and its other ways to interpolate show in fast turns
        assert layout == "david2018" or error.max() < 1  # the next test holds David's every pose


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data")
def test_david_differs_from_the_corpus_only_in_its_interpolation(tmp_path):
    """The corpus interpolated the shortest rotations from the picture's edge, not the directions."""
    table = np.loadtxt(SHARED / "raw/david2018/16_Turtle_fixations.csv", delimiter=",")
    times_s = table[:, 3].reshape(57, 100) / 1000
    table[:, 3] = table[:, 0] * 200  # on the grid, so that the importer gives each row's own pose
    traces = import_traces(save(tmp_path / "16_Turtle_fixations.csv", table), "david2018")
    corpus = {(trace.video, trace.viewer): trace for trace in read_traces([SHARED / "david2018.parquet"])}
    edge = np.array([-1.0, 0, 0])
    for trace, time_s in zip(traces, times_s, strict=True):
        direction = to_direction(trace.angles_deg.astype(float))
        rotations = Rotation.from_quat(np.c_[np.cross(edge, direction), 1 + direction @ edge])
        path = to_angles(Slerp(time_s, rotations)((np.arange(100) / 5).clip(time_s[0], time_s[-1])).apply(edge))
        assert distance_deg(path, corpus[trace.video, trace.viewer].angles_deg).max() < 0.01
