"""The columns of a trace file, and how Arrow batches of them become rows and back."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.request.schema import MAX_VIDEO_ID
from tilehalo.traces.numbers import Numbers, shown
from tilehalo.traces.rows import Locate, Rows, Viewing

POSE = ("time_s", "yaw_deg", "pitch_deg")
NAMES = ("video", "viewer")
BATCH_ROWS = 1 << 18


def keyword(text: str) -> str:
    """A column's or a split's name however it was typed: `Time (s)` is `time_s`."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def find_columns(place: str, header: Sequence[str], named: bool) -> dict[str, int]:
    """Where each known column is. `named` rows must say their video and viewer."""
    words = [keyword(name) for name in header]
    needed = (*NAMES, *POSE) if named else POSE
    if missing := [name for name in needed if name not in words]:
        raise TraceError(
            f"{place}: no column {', '.join(missing)} among {shown(', '.join(header), 200)}; "
            f"name the columns {', '.join(needed)}"
        )
    known = [name for name in (*Viewing._fields, *POSE) if name in words]
    if twice := [name for name in known if words.count(name) > 1]:
        raise TraceError(f"{place}: two columns are named {twice[0]}; rename or delete one")
    return {name: words.index(name) for name in known}


def to_rows(batches: Iterable[dict[str, Any]], locate: Locate, named: bool, unescape: Callable[[str], str]) -> Rows:
    """Each batch maps the known columns' names to Arrow arrays."""
    numbers, done = Numbers(locate), 0
    viewings: dict[Viewing, int] = {}
    seen: dict[tuple[str | None, ...], int] = {}  # by the cells as typed: two spellings may be one viewing
    viewing, angles_deg = [np.empty(0, np.int32)], [np.empty((0, 2))]
    time_s: list[Floats] = [np.empty(0)]
    for batch in batches:
        times, *angles = (numbers.parse(name, batch[name], done) for name in POSE)
        local, first = _distinct([batch[name] for name in Viewing._fields if name in batch], len(times))
        texts = [batch[n].take(first).to_pylist() if n in batch else [None] * len(first) for n in Viewing._fields]
        labels = list(zip(*texts, strict=True))
        for row, cells in zip(first.tolist(), labels, strict=True):
            if cells not in seen:
                video, viewer, split, stretch = (unescape(cell or "") for cell in cells)
                label = Viewing(video, viewer, keyword(split) or None, stretch)
                _check_names(label, next(iter(viewings), label), named, locate, done + row)
                seen[cells] = viewings.setdefault(label, len(viewings))
        viewing.append(np.array([seen[cells] for cells in labels], np.int32)[local])
        time_s.append(times)
        angles_deg.append(np.column_stack(angles))
        done += len(times)
    numbers.finish()
    return Rows(list(viewings), np.concatenate(viewing), np.concatenate(time_s), np.concatenate(angles_deg))


def _check_names(label: Viewing, first: Viewing, named: bool, locate: Locate, row: int) -> None:
    """Where names are optional, a file that starts with them must keep to them."""
    for name in NAMES:
        text = getattr(label, name)
        if (named or getattr(first, name)) and not 0 < len(text) <= MAX_VIDEO_ID:
            fix = f"give every row a {name} of 1 to {MAX_VIDEO_ID} characters"
            raise TraceError(f"{locate(row)}: {name} is {shown(text)}; {fix}")


def _distinct(columns: Sequence[Any], length: int) -> tuple[Any, Any]:
    """Each row's number among the distinct rows, counted as they first appear, and each one's first row."""
    key = np.zeros(length, np.int32)
    for column in columns:
        codes = pc.dictionary_encode(column, null_encoding="encode")
        pairs = key.astype(np.int64) * len(codes.dictionary) + codes.indices.to_numpy()
        key = pc.dictionary_encode(pa.array(pairs)).indices.to_numpy()
    return key, np.flatnonzero(np.diff(np.maximum.accumulate(key), prepend=-1))


def _numbers(values: Floats | Ints) -> Any:
    """As `pa.array` would give, but that imports pandas wherever it is installed, which costs a server 40 MB."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _texts(texts: Sequence[str]) -> Any:
    """Likewise. An empty text is null."""
    encoded = [text.encode() for text in texts]
    sizes = np.array([0, *map(len, encoded)])
    parts = np.packbits(sizes[1:] > 0, bitorder="little"), sizes.cumsum(dtype=np.int32), b"".join(encoded)
    return pa.Array.from_buffers(pa.string(), len(texts), list(map(pa.py_buffer, parts)))


def to_tables(rows: Rows, escape: Callable[[str], str]) -> Iterator[Any]:
    """At least one table. `split` and `stretch` are left out where no row has one."""
    labels = {
        name: _texts([escape(text) if (text := viewing[i]) else "" for viewing in rows.viewings])
        for i, name in enumerate(Viewing._fields)
        if name in NAMES or any(viewing[i] for viewing in rows.viewings)
    }
    for begin in range(0, max(len(rows.time_s), 1), BATCH_ROWS):
        part = rows.take(slice(begin, begin + BATCH_ROWS))
        poses = dict(zip(POSE, map(_numbers, (part.time_s, *part.angles_deg.T)), strict=True))
        yield pa.table({name: texts.take(_numbers(part.viewing)) for name, texts in labels.items()} | poses)
