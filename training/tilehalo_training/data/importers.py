"""Public head-motion data sets, in the layouts that their authors publish."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints, to_angles
from tilehalo.request.formats import NOTATIONS
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace, read_traces
from tilehalo.traces.columns import keyword
from tilehalo.traces.files import looks_like_data, visible_files, warn_skipped
from tilehalo.traces.grid import to_traces
from tilehalo.traces.numbers import NUMBER, Numbers
from tilehalo.traces.rows import Locate, Rows, Viewing, check_degrees, check_span, check_values, in_time_order, refuse
from tilehalo.traces.sheet import Sheet

Poses = tuple[Floats, Floats, Ints | None]
"""Each row's time, its angles and, in a file of several viewers, its viewer's number."""
FRAME_RATES = "frame_rates.csv"


def _david(table: Floats, locate: Locate) -> Poses:
    index = table[:, 0]
    angles_deg = _picture_angles(table[:, 1:3], "longitude and latitude", locate)
    viewer = np.cumsum(np.diff(index, prepend=index[0]) < 0, dtype=np.int32)  # the index starts again with each viewer
    return table[:, 3] / 1000, angles_deg, viewer


def _rondon(table: Floats, locate: Locate) -> Poses:
    return table[:, 0], _unit_angles(table[:, 1:] * (-1, -1, 1), locate), None


def _netllm(table: Floats, locate: Locate) -> Poses:
    if np.all(_is_unit(table[:, 1:])):
        raise TraceError(f"{locate(0)}: these are unit vectors, not angles in degrees; try the layout rondon")
    # Unity's forward axis (0, 0, 1), turned by Rz(roll) Rx(pitch) Ry(yaw). Unity's x is right and its y is up.
    radians = np.radians(table[:, 1:].T)
    (sin_z, sin_x, sin_y), (cos_z, cos_x, cos_y) = np.sin(radians), np.cos(radians)
    ahead = cos_x * cos_y
    right = cos_z * sin_y + sin_z * sin_x * cos_y
    up = sin_z * sin_y - cos_z * sin_x * cos_y
    return table[:, 0], to_angles(np.column_stack([ahead, right, up])), None


def _nasrabadi(table: Floats, locate: Locate) -> Poses:
    return table[:, 0], _unit_angles(table[:, [7, 5, 6]], locate), None


def _xu(table: Floats, locate: Locate) -> Poses:
    """Frames count from 1, and y from the bottom."""
    return table[:, 0] - 1, _picture_angles(table[:, 1:3], "x and y", locate) * (1, -1), None


def _picture_angles(place: Floats, names: str, locate: Locate) -> Floats:
    """From places that run from 0 to 1, starting at the picture's top left."""
    notation = NOTATIONS["equirect"]
    refuse(notation.broken(place), locate, lambda i: f"{names} are {place[i].tolist()}; both must run from 0 to 1")
    return notation.read(place)


def _is_unit(vectors: Floats) -> NDArray[np.bool]:
    unit: NDArray[np.bool] = np.isclose(np.linalg.norm(vectors, axis=1), 1, atol=0.02)
    return unit


def _unit_angles(direction: Floats, locate: Locate) -> Floats:
    refuse(
        ~_is_unit(direction),
        locate,
        lambda i: f"x, y, z has the length {np.linalg.norm(direction[i]):g}, not 1; check the row and the layout",
    )
    return to_angles(direction)


@dataclass(frozen=True)
class Layout:
    prefix: str
    """Starts the names of videos and viewers, so that two data sets never share one."""
    shape: str
    pattern: str
    """The end of a file's path, as `shape` shows it, with the groups `video` and `viewer`."""
    columns: tuple[str, ...]
    convert: Callable[[Floats, Locate], Poses]
    unread: tuple[str, ...] = ()
    """The columns that are not read: labels, and numbers that may be missing."""
    in_frames: bool = False
    """Times count the video's frames, at the rate that `FRAME_RATES` gives."""
    rewatched: bool = False
    """A viewer's folder may hold several files for one video."""
    in_degrees: bool = False
    """The file holds angles, which might be radians by mistake."""


_netllm_layout = partial(
    Layout,
    shape="videoN/5Hz/simple_5Hz_userN.csv",
    pattern=r"video(?P<video>\d+)/([^/]+/)?[^/]*user(?P<viewer>\d+)\.csv",
    columns=("seconds", "roll", "pitch", "yaw"),
    convert=_netllm,
    in_degrees=True,
)
_RAW = {
    "david2018": Layout(
        "david2018",
        "VIDEO_fixations.csv",
        r"(?P<video>[^/]+)_fixations\.csv",
        ("index", "longitude", "latitude", "start", "duration", "start frame", "end frame"),
        _david,
    ),
    "rondon": Layout(
        "david2018",
        "VIDEO/VIEWER",
        r"(?P<video>[^/]+)/(?!readme$|license$)(?P<viewer>[^/.]+)(\.csv)?",
        ("seconds", "x", "y", "z"),
        _rondon,
    ),
    "wu2017": _netllm_layout("wu2017"),
    "jin2022": _netllm_layout("jin2022"),
    "nasrabadi2019": Layout(
        "nasrabadi2019",
        "VIEWER/VIEWER_N.csv",
        r"(?P<viewer>[^/_]+)_(?P<video>\d+)\.csv",
        ("seconds", "qx", "qy", "qz", "qw", "x", "y", "z"),
        _nasrabadi,
    ),
    "xu2018": Layout(
        "xu2018",
        "pVIEWER/VIDEO._DATE_ori_0.txt",
        r"p0*(?P<viewer>\d+)/0*(?P<video>\d+)\.[^/]*\.txt",
        ("frame", "number", "forward", "x", "y", "eye", "eye x", "eye y"),
        _xu,
        unread=("frame", "forward", "eye", "eye x", "eye y"),
        in_frames=True,
        rewatched=True,
    ),
}
LAYOUTS = (*_RAW, "csv")


def import_traces(source: Path, layout: str, prefix: str | None = None) -> list[Trace]:
    """The traces of a file, or of the layout's files under a folder. `prefix` replaces a public layout's own."""
    if layout not in LAYOUTS:
        raise TraceError(f"there is no layout {layout!r}; choose {', '.join(LAYOUTS)}")
    if layout == "csv":
        if prefix is not None:
            raise TraceError("the layout csv keeps its files' own names, so it takes no prefix")
        return read_traces([source])
    form = _RAW[layout]
    files = _find(Path(source), form)
    rates = _frame_rates(Path(source), files) if form.in_frames else {}
    traces: list[Trace] = []
    for (video, viewer), path in files.items():
        traces += _read(path, form, prefix or form.prefix, video, viewer, rates.get(video, 1))
    if not traces:
        raise TraceError(f"{source}: holds no head motion")
    return traces


def _find(source: Path, layout: Layout) -> dict[tuple[str, str], Path]:
    """The files to read, by the video and the viewer that their paths name."""
    if not (source.is_dir() or source.is_file()):
        raise TraceError(f"{source}: no such file or folder")
    found: dict[tuple[str, str], Path] = {}
    others, again = [], []
    for path in visible_files(source) if source.is_dir() else [source]:
        whole = path.parent.resolve() / path.name
        tidy = re.sub(r"\s*([/._])\s*", r"\1", whole.as_posix()).strip()  # a stray space changes no name
        if match := re.search(f"/{layout.pattern}$", tidy, re.IGNORECASE):
            first = found.setdefault((match["video"], match.groupdict().get("viewer", "")), path)
            if first != path and layout.rewatched and first.parent == path.parent:
                again.append(path)
            elif first != path:
                raise TraceError(f"{first} and {path} name the same viewing; import one data set at a time")
        elif path == source:  # a lone file may have been moved or renamed
            found[(whole.parent.name, path.stem) if "viewer" in layout.pattern else (path.stem, "")] = path
        elif not (layout.in_frames and path.name == FRAME_RATES):
            others.append(path)
    if not found:
        raise TraceError(f"{source}: holds no file like {layout.shape}; check the folder and the layout")
    warn_skipped(filter(looks_like_data, others), f"only files named like {layout.shape} are read")
    warn_skipped(again, "of a viewer's files for one video, the first is read")
    return found


def _frame_rates(source: Path, files: Mapping[tuple[str, str], Path]) -> dict[str, float]:
    """Each video's frames a second, from the table that lies beside the viewers' folders."""
    first = next(iter(files.values())).resolve()
    path = next((place for folder in (source, *first.parents[:2]) if (place := folder / FRAME_RATES).is_file()), None)
    if path is None:
        raise TraceError(f"{source}: this layout has no clock; put {FRAME_RATES}, with the columns video, fps, in it")
    names = ("video", "fps")
    sheet = Sheet.find(path, lambda top: {*names} <= {*map(keyword, top)}, header=True, wanted="header video, fps")
    header = [keyword(cell) for cell in sheet.top]
    table, locate = _read_columns(sheet, {header.index(name): name for name in names})
    refuse(table[:, 1] <= 0, locate, lambda i: f"fps is {table[i, 1]:g}; give the video's frames a second")
    rates = {f"{video:.0f}": fps for video, fps in table.tolist()}
    for (video, _), file in files.items():
        if video not in rates:
            raise TraceError(f"{path}: has no row for the video {video!r} of {file}; add its frame rate")
    return rates


def _read(path: Path, layout: Layout, prefix: str, video: str, viewer: str, per_s: float) -> list[Trace]:
    """`per_s` of the file's units of time make a second."""
    table, locate = _read_numbers(path, layout)
    time, angles_deg, number = layout.convert(table, locate)
    viewers = [viewer] if number is None else range(number[-1] + 1)
    viewings = [Viewing(f"{prefix}-{video}", f"{prefix}-{name}") for name in viewers]
    rows = Rows(viewings, np.zeros(len(table), np.int32) if number is None else number, time / per_s, angles_deg)
    check_values(rows, locate)
    ordered = in_time_order(rows, locate)
    if layout.in_degrees:
        check_degrees(ordered, locate)
    check_span(rows, locate)
    traces = to_traces(prefix, [ordered])
    if not traces:
        warn_skipped([path], f"it holds no stretch of {STEP_S} s")
    return traces


def _read_numbers(path: Path, layout: Layout) -> tuple[Floats, Locate]:
    def is_data(cells: list[str]) -> bool:  # not every cell, or a damaged first row would pass for a title
        numeric = sum(re.match(f"{NUMBER}|-?(nan|inf)$", cell, re.IGNORECASE) is not None for cell in cells)
        return numeric >= max(2, (sum(map(bool, cells)) - len(layout.unread)) / 2)

    names = layout.columns
    wanted = f"{len(names)} {'cells' if layout.unread else 'numbers'} ({', '.join(names)})"
    sheet = Sheet.find(path, is_data, header=False, wanted=f"row of {wanted}")
    if len(sheet.top) < len(names) or any(sheet.top[len(names) :]):
        raise TraceError(f"{path}, line {sheet.skip + 1}: {len(sheet.top)} cells, not {wanted}; check the layout")
    return _read_columns(sheet, {column: name for column, name in enumerate(names) if name not in layout.unread})


def _read_columns(sheet: Sheet, names: Mapping[int, str]) -> tuple[Floats, Locate]:
    locate = partial(sheet.locate, list(names))
    numbers = Numbers(locate)
    parts, done = [np.empty((0, len(names)))], 0
    for cells in sheet.batches(list(names)):
        parts.append(
            np.column_stack([numbers.parse(*named, done) for named in zip(names.values(), cells, strict=True)])
        )
        done += len(cells[0])
    numbers.finish()
    table: Floats = np.concatenate(parts)
    refuse(np.isinf(abs(table).max(axis=1)), locate, lambda _: "a number is too large; correct or delete the row")
    return table, locate
