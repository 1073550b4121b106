"""A table in a text file, wherever it starts and whatever separates its cells."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, Self, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tilehalo.errors import TraceError
from tilehalo.traces.numbers import shown

SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark
MAX_TITLE_LINES = 100
MAX_LINE = 1 << 16


@contextmanager
def _text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise TraceError(f"{path}: this is not UTF-8 text; save it as CSV UTF-8") from error


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    skip: int
    """The lines above the first row of data."""
    top: Sequence[str]
    """The cells of the table's top row."""

    @classmethod
    def find(cls, path: Path, is_top: Callable[[list[str]], bool], *, header: bool, wanted: str) -> Self:
        """The table starts at the first line that `is_top` accepts, which is either its `header` or data."""
        with _text(path) as file:
            lines = list(islice(iter(lambda: file.readline(MAX_LINE), ""), MAX_TITLE_LINES + 1))
        for number, line in enumerate(lines):
            if len(line) == MAX_LINE:
                raise TraceError(f"{path}, line {number + 1}: over {MAX_LINE:,} characters; put one pose on a line")
            for separator in SEPARATORS:
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
                if is_top(cells):
                    return cls(path, separator, number + header, cells)
        first = next((line.strip() for line in lines if line.strip()), "")
        raise TraceError(f"{path}: found no {wanted}; the first line is {shown(first)}")

    def batches(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        """Those columns as Arrow arrays of trimmed text, without the rows where all of them are empty."""
        names = [str(i) for i in range(len(self.top))]
        last_cell = ""
        try:
            with pyarrow.csv.open_csv(
                pa.OSFile(str(self.path)),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 22, skip_rows=self.skip, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(f' \t"{self.separator}') else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ) as reader:
                for batch in reader:
                    cells = [pc.utf8_trim_whitespace(batch[i]) for i in columns]
                    filled = reduce(pc.or_, (pc.not_equal(column, "") for column in cells))
                    last_cell = batch[-1][-1].as_py() if len(batch) else last_cell
                    yield [column.filter(filled) for column in cells]
        except pa.ArrowInvalid as error:
            self._refuse_bad_row()
            if next(self._records(), None):
                raise TraceError(f"{self.path}: {shown(str(error), 200)}") from error
        if last_cell.endswith(("\n", "\r")):  # a quote left open in the last column swallows the rest of the file
            self._refuse_bad_row(strict=True)

    def locate(self, columns: Sequence[int], row: int) -> str:
        """The line of a row of `batches`. Arrow counts no lines, so the file is read again, for errors only."""
        filled = (line for line, cells in self._records() if any(cells[i].strip() for i in columns if i < len(cells)))
        return f"{self.path}, line {next(islice(filled, row, None), '?')}"

    def _refuse_bad_row(self, strict: bool = False) -> None:
        for line, cells in self._records(strict):
            if len(cells) != len(self.top):
                raise TraceError(
                    f"{self.path}, line {line}: {len(cells)} cells, not {len(self.top)}, in "
                    f"{shown(self.separator.join(cells))}; complete or delete the row, "
                    f"and put quotes around a cell that holds {self.separator!r}"
                )

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with the line that it starts on."""
        with _text(self.path) as file:
            reader = csv.reader(islice(file, self.skip, None), delimiter=self.separator, strict=strict)
            line = self.skip + 1
            try:
                for cells in reader:
                    if any(cell.strip() for cell in cells):
                        yield line, cells
                    line = self.skip + reader.line_num + 1
            except csv.Error as error:
                raise TraceError(f"{self.path}, line {line}: {error}; close the quote, or delete it") from error
