"""Public head-motion data sets, in the layouts that their authors publish."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints, to_angles
from tilehalo.traces import Trace, read_traces
from tilehalo.traces.files import visible_files
from tilehalo.traces.grid import to_traces
from tilehalo.traces.numbers import NUMBER, Numbers
from tilehalo.traces.rows import Locate, Rows, Viewing, check_span, check_values, in_time_order, refuse
from tilehalo.traces.sheet import Sheet

Poses = tuple[Floats, Floats, Ints | None]
"""Each row's time in seconds, its angles and, in a file of several viewers, its viewer's number."""


def _david(table: Floats, locate: Locate) -> Poses:
    index, place = table[:, 0], table[:, 1:3]
    refuse(
        abs(place - 0.5).max(axis=1) > 0.5,
        locate,
        lambda i: f"longitude and latitude are {place[i].tolist()}; both must run from 0 to 1",
    )
    viewer = np.cumsum(np.diff(index, prepend=index[0]) < 0, dtype=np.int32)  # the index starts again with each viewer
    return table[:, 3] / 1000, (place - 0.5) * (360, -180), viewer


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


_netllm_layout = partial(
    Layout,
    shape="videoN/5Hz/simple_5Hz_userN.csv",
    pattern=r"video(?P<video>\d+)/([^/]+/)?[^/]*user(?P<viewer>\d+)\.csv",
    columns=("seconds", "roll", "pitch", "yaw"),
    convert=_netllm,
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
    traces: list[Trace] = []
    for (video, viewer), path in _find(Path(source), form).items():
        traces += _read(path, form, prefix or form.prefix, video, viewer)
    if not traces:
        raise TraceError(f"{source}: holds no head motion")
    return traces


def _find(source: Path, layout: Layout) -> dict[tuple[str, str], Path]:
    """The files to read, by the video and the viewer that their paths name."""
    if not (source.is_dir() or source.is_file()):
        raise TraceError(f"{source}: no such file or folder")
    found: dict[tuple[str, str], Path] = {}
    for path in visible_files(source) if source.is_dir() else [source]:
        whole = path.parent.resolve() / path.name
        if match := re.search(f"/{layout.pattern}$", whole.as_posix(), re.IGNORECASE):
            names = match["video"], match.groupdict().get("viewer", "")
            if found.setdefault(names, path) != path:
                raise TraceError(f"{found[names]} and {path} name the same viewing; import one data set at a time")
        elif path == source:  # a lone file may have been moved or renamed
            found[(whole.parent.name, path.stem) if "viewer" in layout.pattern else (path.stem, "")] = path
    if not found:
        raise TraceError(f"{source}: holds no file like {layout.shape}; check the folder and the layout")
    return found


def _read(path: Path, layout: Layout, prefix: str, video: str, viewer: str) -> list[Trace]:
    table, locate = _read_numbers(path, layout.columns)
    time_s, angles_deg, number = layout.convert(table, locate)
    viewers = [viewer] if number is None else range(number[-1] + 1)
    viewings = [Viewing(f"{prefix}-{video}", f"{prefix}-{name}") for name in viewers]
    rows = Rows(viewings, np.zeros(len(table), np.int32) if number is None else number, time_s, angles_deg)
    check_values(rows, locate)
    ordered = in_time_order(rows, locate)
    check_span(rows, locate)
    return to_traces(prefix, ordered)


def _read_numbers(path: Path, names: tuple[str, ...]) -> tuple[Floats, Locate]:
    def is_data(cells: list[str]) -> bool:  # not every cell, or a damaged first row would pass for a title
        numeric = sum(re.match(f"{NUMBER}|-?(nan|inf)$", cell, re.IGNORECASE) is not None for cell in cells)
        return numeric >= max(2, sum(map(bool, cells)) / 2)

    wanted = f"{len(names)} numbers ({', '.join(names)})"
    sheet = Sheet.find(path, is_data, header=False, wanted=f"row of {wanted}")
    if len(sheet.top) < len(names) or any(sheet.top[len(names) :]):
        raise TraceError(f"{path}, line {sheet.skip + 1}: {len(sheet.top)} cells, not {wanted}; check the layout")
    columns = range(len(names))
    locate = partial(sheet.locate, columns)
    numbers = Numbers(locate)

    def parts() -> Iterator[Floats]:
        done = 0
        for cells in sheet.batches(columns):
            yield np.column_stack([numbers.parse(*column, done) for column in zip(names, cells, strict=True)])
            done += len(cells[0])

    table = np.concatenate(list(parts()))
    numbers.finish()
    refuse(~np.isfinite(table).all(axis=1), locate, lambda _: "a number is too large; correct or delete the row")
    return table, locate
