"""A CSV file of named series of numbers, as tile sizes and bandwidth logs are, read as trace files are."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.traces.columns import keyword
from tilehalo.traces.numbers import Numbers, shown
from tilehalo.traces.rows import Locate
from tilehalo.traces.sheet import Sheet


@dataclass(frozen=True)
class Table:
    series: dict[str, Ints]
    """The rows that have each name. A file without the column of names is one series, named after the file."""
    columns: dict[str, Floats]
    locate: Locate


def read_table(path: Path, name: str, numeric: Sequence[str]) -> Table:
    if not path.is_file():
        raise TraceError(f"{path}: no such file")

    def is_header(cells: list[str]) -> bool:
        return len({keyword(cell) for cell in cells} & {name, *numeric}) > 1

    sheet = Sheet.find(path, is_header, header=True, wanted=f"header with the columns {', '.join(numeric)}")
    words = [keyword(cell) for cell in sheet.top]
    wanted = [*numeric, name] if name in words else numeric
    for column in wanted:
        if words.count(column) != 1:
            header = shown(", ".join(sheet.top), 200)
            raise TraceError(f"{path}, line {sheet.skip}: exactly one column must be named {column}, among {header}")
    indices = [words.index(column) for column in wanted]
    batches = list(sheet.batches(indices))
    cells = {column: pa.chunked_array([batch[i] for batch in batches], pa.string()) for i, column in enumerate(wanted)}
    if not (length := len(cells[numeric[0]])):
        raise TraceError(f"{path}: has no rows under its header")

    locate = partial(sheet.locate, indices)
    numbers = Numbers(locate)
    columns = {column: numbers.parse(column, cells[column], 0) for column in numeric}
    numbers.finish()
    if name not in cells:
        return Table({path.stem: np.arange(length)}, columns, locate)
    if (row := pc.index(cells[name], "").as_py()) >= 0:
        raise TraceError(f"{locate(row)}: {name} is empty; give every row one, or delete the row")
    labels = pc.dictionary_encode(pa.array([unicodedata.normalize("NFC", cell) for cell in cells[name].to_pylist()]))
    codes = labels.indices.to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    series = dict(zip(labels.dictionary.to_pylist(), groups, strict=True))
    return Table(dict(sorted(series.items())), columns, locate)
