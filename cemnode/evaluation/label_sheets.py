"""Read CSV and xlsx tables as people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import openpyxl

from cemnode.errors import CemnodeError
from cemnode.spreadsheet import FORMULA_SIGNS

HEADER_SEARCH_ROWS = 20
MAX_BYTES = 50_000_000

K = TypeVar("K")
V = TypeVar("V")


class SheetError(CemnodeError):
    """A table, or one of its rows, cannot be used. The message says where."""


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
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SheetError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB")
        for grid in _grids(path, worksheet):
            for number, cells in enumerate(grid[:HEADER_SEARCH_ROWS]):
                header = [renamed.get(_key(cell), _key(cell)) for cell in cells]
                named = set(header) - {""}
                if len(named) > 1 and wanted <= named and (not either or either & named):
                    return _rows(path, header, grid, number + 1)
    except UnicodeDecodeError as error:
        raise SheetError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (OSError, BadZipFile, csv.Error) as error:
        raise SheetError(f"cannot read {path}: {error}") from error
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
            filled = dict.fromkeys(header, "") | dict(
                zip(header, map(_as_typed, cells), strict=False)
            )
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


def _grids(path: Path, worksheet: str | None) -> Iterable[list[list[str]]]:
    """The file as a grid of trimmed text: once per worksheet, or per likely separator."""
    if path.suffix.lower() == ".xlsx":
        for sheet in openpyxl.load_workbook(path, data_only=True).worksheets:
            if worksheet in (None, sheet.title):
                yield [["" if v is None else str(v).strip() for v in row] for row in sheet.values]
        return
    text = path.read_text(encoding="utf-8-sig")
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        yield [[cell.strip() for cell in row] for row in rows]


def _as_typed(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_SIGNS) else cell


def _key(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.casefold())
