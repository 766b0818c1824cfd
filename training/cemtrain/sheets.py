"""Read CSV and xlsx tables as people save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import openpyxl

from cemtrain.errors import DataError

HEADER_SEARCH_ROWS = 20

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True)
class Row:
    place: str  # file and row number, for messages
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(_key(column), "")

    def starting_with(self, prefix: str) -> list[str]:
        return [text for key, text in self.cells.items() if key.startswith(_key(prefix)) and text]

    def choice(self, column: str, allowed: Sequence[str]) -> str:
        return self.one_of(self[column], allowed, column)

    def one_of(self, text: str, allowed: Sequence[str], what: str) -> str:
        for option in allowed:
            if option.casefold() == text.casefold():
                return option
        raise DataError(f"{self.place}: {what} is {text!r}; expected one of {', '.join(allowed)}")

    def integer(self, column: str) -> int:
        if not (match := re.fullmatch(r"(\d{1,9})([.,]0{1,2})?", self[column])):
            raise DataError(f"{self.place}: {column} is {self[column]!r}; expected a whole number")
        return int(match[1])


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The non-empty rows under the first header that has all `columns`, in any letter case."""
    wanted = {_key(column) for column in columns}
    try:
        for grid in _grids(path):
            for number, cells in enumerate(grid[:HEADER_SEARCH_ROWS]):
                header = [_key(cell) for cell in cells]
                if wanted <= set(header):
                    return _rows(path, header, grid, number + 1)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (OSError, BadZipFile, csv.Error) as error:
        raise DataError(f"cannot read {path}: {error}") from error
    raise DataError(f"{path} has no header row with the columns {', '.join(columns)}")


def _rows(path: Path, header: list[str], grid: list[list[str]], start: int) -> list[Row]:
    rows = [
        Row(f"{path.name}, row {number}", dict(zip(header, cells, strict=False)))
        for number, cells in enumerate(grid[start:], start + 1)
        if any(cells) and [_key(cell) for cell in cells] != header
    ]
    if not rows:
        raise DataError(f"{path} has no rows under its header")
    return rows


def index_rows(rows: Iterable[Row], entry: Callable[[Row], tuple[K, V]]) -> dict[K, V]:
    """A repeated row is harmless; one that contradicts an earlier row is an error."""
    index: dict[K, V] = {}
    for row in rows:
        key, value = entry(row)
        if index.setdefault(key, value) != value:
            raise DataError(f"{row.place}: {key} is listed before with other values")
    return index


def _grids(path: Path) -> Iterable[list[list[str]]]:
    """The file as a grid of trimmed text: the first worksheet, or once per likely separator."""
    if path.suffix.lower() == ".xlsx":
        sheet = openpyxl.load_workbook(path, data_only=True).worksheets[0]
        yield [["" if v is None else str(v).strip() for v in row] for row in sheet.values]
        return
    text = path.read_text(encoding="utf-8-sig")
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        yield [[cell.strip() for cell in row] for row in rows]


def _key(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.casefold())
