"""Traces to and from files and folders. The formats are imported on use, as a server seldom needs pyarrow."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.files import write_atomically
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.timing import STEP_S
from tilehalo.traces.grid import to_traces
from tilehalo.traces.rows import Rows, Viewing, check_degrees, check_span, check_summaries, check_values, in_time_order
from tilehalo.traces.trace import Trace

PARQUET, CSV = ".parquet", ".csv"
SUFFIXES = (PARQUET, CSV, ".tsv")
DATA_SUFFIXES = (*SUFFIXES, ".xls", ".ods")
SNIFFED_BYTES = 4096
MAX_NAMED = 10
PART_ROWS = 1 << 20

log = logging.getLogger(__name__)


def read_traces(paths: Sequence[Path]) -> list[Trace]:
    """Each source's traces by video and viewer, on the 5 Hz grid, cut at gaps, pauses and where time steps back."""
    sources = _sources(paths)
    names = {path: path.resolve().name if path.is_dir() else path.stem for path in sources}
    uses = Counter(names.values())
    traces = []
    for path, name in names.items():
        found = to_traces(name if uses[name] == 1 else str(path), _read_parts(sources[path]))
        if not found:
            raise TraceError(f"{path}: holds no head motion; give at least one stretch of {STEP_S} s")
        traces += sorted(found, key=lambda trace: (trace.video, trace.viewer))
    return traces


def read_viewing(path: Path) -> tuple[Rows, Ints]:
    """The last viewing to appear in a file, at its own rate, as `Rows.stretches` gives it. Names are optional."""
    _check_file(path)
    rows = _read_rows(path, named=False)
    if not len(rows.time_s):
        raise TraceError(f"{path}: holds no head motion; give at least one row")
    rows = rows.take(rows.viewing == rows.viewing.max())
    rows.angles_deg[:, 1] = rows.angles_deg[:, 1].clip(-90, 90)
    return rows.stretches()


def read_path(path: Path) -> tuple[Floats, Floats]:
    """The times (n,) and angles (n, 2) of the last unbroken stretch of a file's last viewing."""
    rows, edges = read_viewing(Path(path))
    return rows.time_s[edges[-2] :], rows.angles_deg[edges[-2] :]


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


def write_recording(path: Path, rows: Rows) -> None:
    """Write recorded poses, at any rate. Rows of two viewings are never joined, if only their `stretch` differs."""
    _write(path, rows, recorded=True)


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


def warn_skipped(files: Iterable[Path], why: str) -> None:
    if skipped := [str(file) for file in files]:
        more = f" and {len(skipped) - MAX_NAMED:,} more" if len(skipped) > MAX_NAMED else ""
        log.warning("skipped %s%s: %s", ", ".join(map(repr, skipped[:MAX_NAMED])), more, why)


def looks_like_data(path: Path) -> bool:
    """By its name, or by having as many digits as letters near its start."""
    if any(suffix in path.name.lower() for suffix in DATA_SUFFIXES):
        return True
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    return len(re.findall(rb"\d", head)) > len(re.findall(rb"[A-Za-z]", head))


def _suffix(path: Path) -> str:
    return path.suffix.strip().lower()


def _sources(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """Each source's files. Recordings that share a folder are one source, since a viewing runs on through them."""
    from tilehalo.traces.parquet_format import is_recording

    sources: dict[Path, list[Path]] = {}
    recordings: dict[Path, list[Path]] = {}
    for real, path in {path.resolve(): path for path in map(Path, paths)}.items():  # one named twice counts once
        if path.is_dir():
            sources[real] = _trace_files(path)
        else:
            _check_file(path)
            sources[path] = [path]
            if _suffix(path) == PARQUET and is_recording(path):
                recordings.setdefault(real.parent, []).append(path)
    for folder, files in recordings.items():
        if len(files) > 1:
            sources.setdefault(folder, sorted(files, key=lambda file: file.name))
            for file in files:
                del sources[file]
    return sources


def _trace_files(folder: Path) -> list[Path]:
    found = list(visible_files(folder))
    files = [file for file in found if _suffix(file) in SUFFIXES]
    if not files:
        raise TraceError(f"{folder}: holds no file that ends in {', '.join(SUFFIXES)}")
    others = (file for file in found if _suffix(file) not in SUFFIXES)
    warn_skipped(filter(looks_like_data, others), f"only {', '.join(SUFFIXES)} files are read")
    return files


def _read_parts(files: Sequence[Path]) -> Iterator[Rows]:
    """The files' rows, a few files at a time, so that a folder's rows are never all in memory."""
    parts: list[Rows] = []
    size = 0
    for file in files:
        with suppress(FileNotFoundError):  # a running recorder deletes its oldest files
            parts.append(_read_rows(file, named=True))
            size += len(parts[-1].time_s)
        if size >= PART_ROWS:
            yield Rows.join(parts)
            parts, size = [], 0
    yield Rows.join(parts)


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise TraceError(f"{path}: {'not a regular file' if path.exists() else 'no such file or folder'}")


def _read_rows(path: Path, named: bool) -> Rows:
    from tilehalo.traces import csv_format, parquet_format

    if _suffix(path) == PARQUET:
        rows, locate, origin = parquet_format.read(path, named)
    else:
        (rows, locate), origin = csv_format.read(path, named), "foreign"
    check_values(rows, locate)
    if origin == "recorded":  # its order and units are known, and one viewer's odd seeks must not make it unreadable
        return rows
    ordered = in_time_order(rows, locate)
    if origin == "foreign":
        check_summaries(rows, locate)
        check_degrees(ordered, locate)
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
