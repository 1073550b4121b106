"""Traces to and from files and folders. The formats are imported on use, as a server seldom needs pyarrow."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tilehalo.errors import TraceError
from tilehalo.files import write_atomically
from tilehalo.geometry.sphere import Floats
from tilehalo.timing import STEP_S
from tilehalo.traces.grid import to_traces
from tilehalo.traces.rows import Rows, Viewing, check_span, check_values, in_time_order
from tilehalo.traces.trace import Trace

PARQUET, CSV = ".parquet", ".csv"
SUFFIXES = (PARQUET, CSV, ".tsv")


def read_traces(paths: Sequence[Path]) -> list[Trace]:
    """Each file's or folder's traces by video and viewer, on the 5 Hz grid, cut at gaps and where time steps back."""
    sources = {path.resolve(): path for path in map(Path, paths)}  # a source that is named twice counts once
    names = {path: real.name if real.is_dir() else path.stem for real, path in sources.items()}
    uses = Counter(names.values())
    traces = []
    for path, name in names.items():
        found = to_traces(name if uses[name] == 1 else str(path), _read_source(path))
        if not found:
            raise TraceError(f"{path}: holds no head motion; give at least one stretch of {STEP_S} s")
        traces += sorted(found, key=lambda trace: (trace.video, trace.viewer))
    return traces


def read_path(path: Path) -> tuple[Floats, Floats]:
    """The times (n,) and angles (n, 2) of the last unbroken stretch of a file's last viewing, as they stand."""
    rows = _read_file(Path(path), named=False).grouped()
    if not len(rows.time_s):
        raise TraceError(f"{path}: holds no head motion; give at least one row")
    last = rows.take(slice(rows.breaks()[-1], None))
    return last.time_s, last.angles_deg


def write_traces(path: Path, traces: Sequence[Trace]) -> None:
    """Write Parquet or CSV, by the suffix, all or nothing."""
    viewings = [Viewing(trace.video, trace.viewer, trace.split) for trace in traces]
    if len(set(viewings)) < len(viewings):  # else a reader would join two traces that happen to meet in time
        viewings = [viewing._replace(stretch=f"s{i}") for i, viewing in enumerate(viewings)]
    sizes = np.array([len(trace.angles_deg) for trace in traces], np.int64)
    shift = np.array([trace.start for trace in traces], np.int64) - (np.cumsum(sizes) - sizes)
    time_s = (np.arange(sizes.sum()) + np.repeat(shift, sizes)) / (1 / STEP_S)  # 3 / 5 is 0.6, and 3 * 0.2 is not
    angles_deg = np.concatenate([np.empty((0, 2), np.float32), *(trace.angles_deg for trace in traces)])
    viewing = np.repeat(np.arange(len(traces), dtype=np.int32), sizes)
    _write(Path(path), Rows(viewings, viewing, time_s, angles_deg), recorded=False)


def write_rows(
    path: Path,
    video: Sequence[str],
    viewer: Sequence[str],
    time_s: ArrayLike,
    yaw_deg: ArrayLike,
    pitch_deg: ArrayLike,
    stretch: Sequence[int | str] | None = None,
) -> None:
    """Write recorded poses, at any rate, as columns of one length. Rows whose `stretch` differs are never joined."""
    numbers: dict[tuple[str, str, int | str], int] = {}
    keys = zip(video, viewer, [""] * len(video) if stretch is None else stretch, strict=True)
    viewing = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
    poses = np.column_stack([viewing, time_s, yaw_deg, pitch_deg]).astype(np.float64)  # refuses unequal lengths
    viewings = [Viewing(str(video), str(viewer), None, str(stretch)) for video, viewer, stretch in numbers]
    _write(Path(path), Rows(viewings, viewing, poses[:, 1], poses[:, 2:]), recorded=True)


def check_destination(path: Path) -> None:
    """Lets a command refuse a bad name before its slow work."""
    if path.suffix.lower() not in (PARQUET, CSV) or path.is_dir():
        raise TraceError(f"{path}: name a file that ends in {PARQUET} or {CSV}")


def visible_files(folder: Path) -> Iterator[Path]:
    """The files under a folder, in order of name. Drafts start with a dot, so they are left out."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _read_source(path: Path) -> Rows:
    if not path.is_dir():
        return _read_file(path, named=True)
    files = [file for file in visible_files(path) if file.suffix.lower() in SUFFIXES]
    if not files:
        raise TraceError(f"{path}: holds no file that ends in {', '.join(SUFFIXES)}")
    parts = []
    for file in files:
        with suppress(FileNotFoundError):  # a running recorder deletes its oldest files
            parts.append(_read_rows(file, named=True))
    return Rows.join(parts)


def _read_file(path: Path, named: bool) -> Rows:
    if not path.is_file():
        raise TraceError(f"{path}: {'not a regular file' if path.exists() else 'no such file or folder'}")
    return _read_rows(path, named)


def _read_rows(path: Path, named: bool) -> Rows:
    from tilehalo.traces import csv_format, parquet_format

    if path.suffix.lower() == PARQUET:
        rows, locate, recorded = parquet_format.read(path, named)
    else:
        (rows, locate), recorded = csv_format.read(path, named), False
    check_values(rows, locate)
    if recorded:  # its order and unit are known, and one viewer's odd seeks must not make a recording unreadable
        return rows
    ordered = in_time_order(rows, locate)
    if named:
        check_span(rows, locate)
    return ordered


def _write(path: Path, rows: Rows, recorded: bool) -> None:
    from tilehalo.traces import csv_format, parquet_format

    check_destination(path)
    for check in [check_values] if recorded else [check_values, check_span]:  # never write what cannot be read
        check(rows, lambda row: f"{path} was not written, row {row + 1}")
    data = csv_format.encode(rows) if path.suffix.lower() == CSV else parquet_format.encode(rows, recorded)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
