"""A CSV file or an Excel workbook as grids of text."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from cemnode.errors import CemnodeError
from cemnode.spreadsheet import FORMULA_SIGNS

HEADER_SEARCH_ROWS = 20
MAX_BYTES = 50_000_000  # also of a workbook when it is unpacked
MAX_CELLS = 2_000_000  # of a workbook, and of its merged ranges
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


class SheetError(CemnodeError):
    """A table, or one of its rows, cannot be used. The message says where."""


@dataclass(frozen=True)
class Grid:
    """Rows of trimmed text, which may differ in length."""

    worksheet: str  # empty for a CSV file
    rows: list[list[str]]


def read_grids(path: Path) -> Iterator[Grid]:
    """Each worksheet, or a CSV file once for each likely separator. Raises `SheetError`.

    Every cell of a merged range has its value, and a formula that was never worked out is text.
    """
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise SheetError(f"cannot read {path}; save it as .xlsx or CSV UTF-8")
    try:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            yield from _worksheets(path)
            return
        text = path.read_text(encoding="utf-8-sig")
        for separator in ",;\t|":
            rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            yield Grid("", [list(map(_as_typed, row)) for row in rows])
    except UnicodeDecodeError as error:
        raise SheetError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (OSError, BadZipFile, csv.Error, KeyError, ParseError, ValueError) as error:
        raise SheetError(f"cannot read {path}: {error}") from error


def _worksheets(path: Path) -> list[Grid]:
    with ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        xml = b"".join(archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    merged = [CellRange(r.decode()).size for r in re.findall(rb'mergeCell\s+ref="([^"]+)"', xml)]
    _check_cells(path, sum(size["rows"] * size["columns"] for size in merged))
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        grids = _streamed(path)
        for sheet in openpyxl.load_workbook(path).worksheets if merged else ():
            for area in sheet.merged_cells.ranges:
                _spread(grids[sheet.title].rows, area)
    return list(grids.values())


def _streamed(path: Path) -> dict[str, Grid]:
    """Streaming costs nothing for the empty cells of a sheet that is formatted to its end."""
    grids = {}
    count = 0
    with (
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as values,
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
    ):
        for sheet, as_typed in zip(values.worksheets, formulas.worksheets, strict=True):
            sheet.reset_dimensions()  # some programs state them wrongly
            as_typed.reset_dimensions()
            grids[sheet.title] = Grid(sheet.title, [])
            for cells, typed in zip(sheet.rows, as_typed.values, strict=True):
                count += len(cells)
                _check_cells(path, count)
                grids[sheet.title].rows.append(list(map(_text, cells, typed)))
    return grids


def _text(cell: Any, typed: object) -> str:
    is_unworked = cell.value is None and cell.data_type == "n"
    value = typed if is_unworked else cell.value
    return "" if value is None else _as_typed(str(value))


def _spread(rows: list[list[str]], area: CellRange) -> None:
    covered = rows[area.min_row - 1 : area.max_row]
    for row in covered:
        row += [""] * (area.max_col - len(row))
        value = covered[0][area.min_col - 1]
        row[area.min_col - 1 : area.max_col] = [value] * area.size["columns"]


def _as_typed(cell: str) -> str:
    """Without the marks that keep a spreadsheet from taking text for a formula or a number."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    if cell[:1] == "'" and (cell[1:].startswith(FORMULA_SIGNS) or cell[1:].isdigit()):
        return cell[1:]
    return cell[2:-1] if re.fullmatch(r'="[^"]*"', cell) else cell


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise SheetError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB")


def _check_cells(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise SheetError(f"{path} is past the limit of {MAX_CELLS:,} cells")
