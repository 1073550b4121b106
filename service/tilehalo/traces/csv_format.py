"""Trace files as CSV."""

import io
import re
import unicodedata
from functools import partial
from pathlib import Path

import pyarrow.csv

from tilehalo.traces.columns import NAMES, POSE, find_columns, keyword, to_rows, to_tables
from tilehalo.traces.rows import Locate, Rows
from tilehalo.traces.sheet import Sheet

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NOT_TEXT = re.compile(rf"(true|false|({_MONTH})[a-z]*[-/., ]*\d[-/., \d]*)$", re.IGNORECASE)


def read(path: Path, named: bool) -> tuple[Rows, Locate]:
    sheet = Sheet.find(path, _is_header, header=True, wanted=f"header with the columns {', '.join(POSE)}")
    columns = find_columns(f"{path}, line {sheet.skip}", sheet.top, named)
    indices = list(columns.values())
    locate = partial(sheet.locate, indices)
    batches = (dict(zip(columns, cells, strict=True)) for cells in sheet.batches(indices))
    return to_rows(batches, locate, named, _unescape), locate


def encode(rows: Rows) -> bytes:
    sink = io.BytesIO()
    sink.write("\N{BYTE ORDER MARK}".encode())  # without it, Excel garbles names outside ASCII
    for number, table in enumerate(to_tables(rows, _escape)):
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=number == 0))
    return sink.getvalue()


def _is_header(cells: list[str]) -> bool:
    """Two known names make a header, so that a missing column is reported by name. A title's `Video, Viewer` do not."""
    known = {keyword(cell) for cell in cells} & {*NAMES, *POSE}
    return len(known) > 1 and not known.isdisjoint(POSE)


def _escape(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula, or turning it into a number or a date."""
    plain = text[0].isalpha() and text == _unescape(text.strip()) and not _NOT_TEXT.match(text)
    return text if plain else f"'{text}'" if text[-1].isspace() or text[-1] == "'" else f"'{text}"


def _unescape(cell: str) -> str:
    """Text after an apostrophe is exact, up to a closing one that guards its trailing spaces."""
    return cell[1:].removesuffix("'") if cell.startswith("'") else unicodedata.normalize("NFC", cell)
