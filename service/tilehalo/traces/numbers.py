"""Numbers as people and spreadsheets write them."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats
from tilehalo.traces.rows import Locate

NUMBER = r"^[-+−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
THOUSANDS = r"^[-+−]?[1-9][0-9]{0,2},[0-9]{3}$"


def shown(text: str, limit: int = 60) -> str:
    """A file's text, safe and short enough for a one-line message."""
    return repr(text[:limit] + "..." * (len(text) > limit)) if text else "empty"


class Numbers:
    """Parses the numeric columns of one file, batch by batch, and sees that they agree on the decimal mark."""

    def __init__(self, locate: Locate) -> None:
        self._locate = locate
        self._first: dict[str, tuple[int, str]] = {}  # by mark: the first row that has it, and what it says
        self._comma_is_decimal = False

    def parse(self, name: str, column: Any, done: int) -> Floats:
        """`column` holds floats or trimmed text, and `done` rows came before it."""
        if not pa.types.is_floating(column.type):
            column = self._parse_text(name, column.fill_null(""), done)
        values: Floats = column.to_numpy(zero_copy_only=False)
        return values

    def _parse_text(self, name: str, cells: Any, done: int) -> Any:
        def cell(row: int) -> tuple[int, str]:
            return done + row, f"{name} is {shown(cells[row].as_py())}"

        if (row := pc.index(pc.match_substring_regex(cells, NUMBER), False).as_py()) >= 0:
            self._refuse(*cell(row), "write a plain number such as -12.5, or delete the row")
        for mark in ".,":
            if mark not in self._first and (row := pc.index(pc.match_substring(cells, mark), True).as_py()) >= 0:
                self._first[mark] = cell(row)
        if "," in self._first:
            if not self._comma_is_decimal:
                certain = pc.and_not(pc.match_substring(cells, ","), pc.match_substring_regex(cells, THOUSANDS))
                self._comma_is_decimal = bool(pc.any(certain).as_py())
            cells = pc.replace_substring(cells, ",", ".")
        return pc.replace_substring(cells, "−", "-").cast(pa.float64())

    def finish(self) -> None:
        if len(self._first) == 2:
            earlier, later = sorted(self._first.values())
            self._refuse(*later, f"elsewhere {earlier[1]}, so use one decimal mark throughout and no thousands mark")
        if "," in self._first and not self._comma_is_decimal:
            self._refuse(*self._first[","], "the comma may mark thousands or decimals, so write 1200 or 1.2")

    def _refuse(self, row: int, what: str, fix: str) -> None:
        raise TraceError(f"{self._locate(row)}: {what}; {fix}")
