"""Read CSV and xlsx tables with fixed columns, as people save them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from cemnode.evaluation.sheets.grids import HEADER_SEARCH_ROWS, SheetError, read_grids
from cemnode.evaluation.sheets.options import squeezed
from cemnode.evaluation.sheets.records import read_number

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True)
class Row:
    """One row of a table. Columns are named without regard to letter case, spaces or signs."""

    file: str
    number: int
    cells: dict[str, str]

    @property
    def place(self) -> str:
        """The file and row number, for messages."""
        return f"{self.file}, row {self.number}"

    def __getitem__(self, column: str) -> str:
        return self.cells.get(squeezed(column), "")

    def starting_with(self, prefix: str) -> list[str]:
        """The filled cells of the columns whose names start with `prefix`."""
        return [
            text for key, text in self.cells.items() if key.startswith(squeezed(prefix)) and text
        ]

    def choice(self, column: str, allowed: Sequence[str]) -> str:
        """The cell as one of `allowed`, in any letter case. Raises `SheetError`."""
        return self.one_of(self[column], allowed, column)

    def one_of(self, text: str, allowed: Sequence[str], what: str) -> str:
        """`text` as one of `allowed`, in any letter case. `what` names it in the error."""
        for option in allowed:
            if option.casefold() == text.casefold():
                return option
        raise SheetError(f"{self.place}: {what} is {text!r}; expected one of {', '.join(allowed)}")

    def integer(self, column: str) -> int:
        """The cell as a whole number from 0 up. Raises `SheetError`."""
        if not (match := re.fullmatch(r"(\d{1,9})([.,]0{1,2})?", self[column])):
            raise SheetError(f"{self.place}: {column} is {self[column]!r}; expected a whole number")
        return int(match[1])

    def decimal(self, column: str) -> float:
        """The cell as a number from 0 up, with a point or a comma. Raises `SheetError`."""
        if (number := read_number(self[column])) is None:
            raise SheetError(f"{self.place}: {column} is {self[column]!r}; expected a number")
        return number


def read_table(path: Path, columns: Sequence[str], worksheet: str | None = None) -> list[Row]:
    """The non-empty rows under the first header that has all `columns`.

    Without a `worksheet`, all are searched. Raises `SheetError`.
    """
    wanted = set(map(squeezed, columns))
    for grid in read_grids(path):
        searched = grid.rows[:HEADER_SEARCH_ROWS] if worksheet in (None, grid.worksheet) else []
        for number, cells in enumerate(searched):
            header = list(map(squeezed, cells))
            named = set(header) - {""}
            if len(named) > 1 and wanted <= named:
                return _rows(path, header, grid.rows, number + 1)
    raise SheetError(f"{path} has no header row with the columns {', '.join(columns)}")


def _rows(path: Path, header: list[str], grid: list[list[str]], start: int) -> list[Row]:
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise SheetError(f"{path.name} has two columns named {repeated[0]}; number them")
    rows = []
    titles = list(map(squeezed, grid[start - 1]))
    for number, cells in enumerate(grid[start:], start + 1):
        if any(cells[len(header) :]):
            raise SheetError(
                f"{path.name}, row {number} has more cells than the header; is a comma unquoted?"
            )
        if any(cells) and list(map(squeezed, cells)) != titles:
            filled = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
            rows.append(Row(path.name, number, filled))
    if not rows:
        raise SheetError(f"{path} has no rows under its header")
    return rows


def index_rows(rows: Iterable[Row], entry: Callable[[Row], tuple[K, V]]) -> dict[K, V]:
    """The key and value that `entry` gives for each row. Rows that contradict raise an error."""
    index: dict[K, V] = {}
    for row in rows:
        key, value = entry(row)
        if index.setdefault(key, value) != value:
            raise SheetError(f"{row.place}: {key} is listed before with other values")
    return index
