"""Read CSV and xlsx tables with fixed columns, as people save them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from cemnode.evaluation.sheets.grids import HEADER_SEARCH_ROWS, SheetError, read_grids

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
        return self.cells.get(_key(column), "")

    def starting_with(self, prefix: str) -> list[str]:
        """The filled cells of the columns whose names start with `prefix`."""
        return [self.cells[key] for key in self.columns_starting_with(prefix)]

    def columns_starting_with(self, prefix: str) -> list[str]:
        """The columns whose names start with `prefix` and whose cells are filled."""
        return [key for key, text in self.cells.items() if key.startswith(_key(prefix)) and text]

    def other_columns(self, known: Iterable[str]) -> list[str]:
        """The names of the columns that are not among `known`."""
        return sorted(self.cells.keys() - set(map(_key, known)) - {""})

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
        text = self[column]
        if re.fullmatch(r"[1-9][.,]\d{3}", text):
            raise SheetError(f"{self.place}: {column} is {text!r}; is that a thousands separator?")
        text = re.sub(
            r"^(\d{1,3})(?:\s|\.(?=\d{3},)|,(?=\d{3}\.))(?=\d{3})", r"\1", text
        )  # thousands
        if not re.fullmatch(r"\d{1,9}([.,]\d*)?([eE][+-]?\d\d?)?", text):
            raise SheetError(f"{self.place}: {column} is {text!r}; expected a number")
        return float(text.replace(",", "."))


def read_table(
    path: Path,
    columns: Sequence[str],
    one_of: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    worksheet: str | None = None,
) -> list[Row]:
    """The non-empty rows under the first header that has all `columns` and `one_of` the others.

    `aliases` renames columns. Without a `worksheet`, all are searched. Raises `SheetError`.
    """
    wanted = set(map(_key, columns))
    either = set(map(_key, one_of))
    renamed = {_key(alias): _key(name) for alias, name in (aliases or {}).items()}
    for grid in read_grids(path):
        searched = grid.rows[:HEADER_SEARCH_ROWS] if worksheet in (None, grid.worksheet) else []
        for number, cells in enumerate(searched):
            header = [renamed.get(_key(cell), _key(cell)) for cell in cells]
            named = set(header) - {""}
            if len(named) > 1 and wanted <= named and (not either or either & named):
                return _rows(path, header, grid.rows, number + 1)
    raise SheetError(
        f"{path} has no header row with the columns {', '.join(columns) or ' or '.join(one_of)}"
    )


def _rows(path: Path, header: list[str], grid: list[list[str]], start: int) -> list[Row]:
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise SheetError(f"{path.name} has two columns named {repeated[0]}; number them")
    rows = []
    titles = list(map(_key, grid[start - 1]))
    for number, cells in enumerate(grid[start:], start + 1):
        if any(cells[len(header) :]):
            raise SheetError(
                f"{path.name}, row {number} has more cells than the header; is a comma unquoted?"
            )
        if any(cells) and list(map(_key, cells)) != titles:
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


def _key(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.casefold())
