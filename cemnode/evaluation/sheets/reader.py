"""Turn a sheet into records. A column or worksheet that is not understood stops the reading."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cemnode.evaluation.sheets.columns import MAX_COLUMNS, VAGUE_IDS, read_columns
from cemnode.evaluation.sheets.dates import order_of
from cemnode.evaluation.sheets.diagnoses import read_diagnosis
from cemnode.evaluation.sheets.grids import HEADER_SEARCH_ROWS, Grid, SheetError, read_grids
from cemnode.evaluation.sheets.headings import (
    DATES,
    DIAGNOSES,
    IDENTIFIERS,
    Column,
    Field,
    field_of,
    mentions_side,
    read_sides,
)
from cemnode.evaluation.sheets.options import IGNORE, SheetOptions, squeezed, words
from cemnode.evaluation.sheets.records import Cell, Record

WORKSHEET = "worksheet"  # mapped to a field, it makes each worksheet's name a cell of its rows

_CONTEXT = (*IDENTIFIERS, *DATES, Field.SIDE, Field.VIEW, Field.READER, Field.BASIS)
_EMPTY = ("", "-", "\u2013", "\u2014", "n/a", "na", "#n/a", "nan", "null")
_SET_ASIDE = re.compile(r"exclu\w*|old|draft|backup|copy|wrong|deleted|removed|rejected")
_COMMENTARY = re.compile("notes?|readme|instructions?|legend|key|codes|codebook|info|about|lists?")


@dataclass
class Sheet:
    """A sheet's records, and what the user should know of how it was read."""

    records: list[Record] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_sheet(path: Path, options: SheetOptions) -> Sheet:
    """The records of a CSV file, or of every worksheet of a workbook. Raises `SheetError`."""
    sheet = Sheet()
    tables = []
    doubtful = []
    for grid in read_grids(path):
        title = grid.worksheet
        start = _header_row(grid, options)
        is_commentary = start is None and _COMMENTARY.fullmatch(squeezed(title))
        if is_commentary or options.rename(title) == IGNORE:
            sheet.notes.append(f"Ignored the worksheet {title}.")
        elif start is not None:
            tables.append((grid, start))
            if not title:
                break  # the separator is found
        elif title and any(sum(map(bool, row)) > 1 for row in grid.rows):
            doubtful.append(title)
    if not tables:
        raise SheetError(
            f"{path} has no header row with a patient ID, accession or image UID; "
            "name such a column with --map 'HEADING=patient_id'"
        )
    titles = [grid.worksheet for grid, _ in tables]
    if len(titles) > 1:
        sheet.notes.append(f"Read the worksheets {', '.join(titles)}.")
        doubtful += [title for title in titles if any(map(_SET_ASIDE.fullmatch, words(title)))]
    if doubtful:
        raise SheetError(
            f"{path.name}: the worksheet {doubtful[0]} has no header row, or a name that sets it "
            f"aside; mend that, or pass --map '{doubtful[0]}=ignore'"
        )
    for grid, start in tables:
        name = f"{path.name}, worksheet {grid.worksheet}" if len(tables) > 1 else path.name
        _read_table(name, grid, start, options, sheet)
    if not sheet.records:
        raise SheetError(f"{path} has no rows under its header")
    sheet.notes = list(dict.fromkeys(sheet.notes))
    return sheet


def _header_row(grid: Grid, options: SheetOptions) -> int | None:
    """Of the first rows that name an identifier, the one with the most known headings."""
    known = {}
    for number, row in enumerate(grid.rows[:HEADER_SEARCH_ROWS]):
        headings = {options.rename(cell) or cell for cell in row[:MAX_COLUMNS] if cell}
        fields = list(map(field_of, headings))
        has_id = any(f in IDENTIFIERS for f in fields) or set(map(squeezed, headings)) & VAGUE_IDS
        if has_id and len(headings) > 1:
            known[number] = sum(map(bool, fields))
    return max(known, key=known.__getitem__, default=None)


def _read_table(name: str, grid: Grid, start: int, options: SheetOptions, sheet: Sheet) -> None:
    header = grid.rows[start]
    for number, row in enumerate(grid.rows[:start], 1):
        if side := next((cell for cell in row if mentions_side(cell) and read_sides(cell)), None):
            raise SheetError(
                f"{name}, row {number}: {side!r} stands above the headings; "
                "put it into them, as in 'pathology left'"
            )
    titles = list(map(squeezed, filter(None, header)))
    rows = {
        number: {n: cell for n, cell in enumerate(row) if cell.casefold() not in _EMPTY}
        for number, row in enumerate(grid.rows[start + 1 :], start + 2)
        if any(row) and list(map(squeezed, filter(None, row))) != titles
    }
    filled = defaultdict(list)
    for row_cells in rows.values():
        for position, text in row_cells.items():
            filled[position].append(text)
    columns = read_columns(name, header, filled, options)
    if ignored := [c.heading for n, c in columns.items() if not c.field and n in filled]:
        sheet.notes.append(f"Ignored the columns {', '.join(ignored)}.")
    orders = {
        position: options.date_order or order_of(filled[position])
        for position, column in columns.items()
        if column.field in DATES
    }
    implied = _cells_of_worksheet(name, grid.worksheet, list(columns.values()), options)
    for number, row_cells in rows.items():
        cells = [
            Cell(columns[position], text, orders.get(position))
            for position, text in row_cells.items()
            if columns[position].field
        ]
        if cells:
            place = f"{name}, row {number}"
            sheet.records += (Record(place, part, options) for part in _unfolded(cells + implied))


def _cells_of_worksheet(
    name: str, title: str, columns: Sequence[Column], options: SheetOptions
) -> list[Cell]:
    """What a worksheet's name adds to each of its rows."""
    if not title:
        return []
    if meaning := options.rename(WORKSHEET):
        if not (named := field_of(meaning)) and meaning != IGNORE:
            raise SheetError(f"--map {WORKSHEET}={meaning} names no known column")
    elif mentions_side(title) or read_sides(title) in (("L",), ("R",)):
        named = Field.SIDE
    elif re.match("(?:reader|rater|radiologist|observer|dr).", squeezed(title)):
        named = Field.READER
    elif field_of(title) is Field.FOLLOW_UP:
        named = Field.BASIS
    elif read_diagnosis(title) and not any(column.field in DIAGNOSES for column in columns):
        named = Field.PATHOLOGY
    else:
        return []
    if not named or any(column.field is named for column in columns):
        return []
    return [Cell(Column("the worksheet's name", named), title)]


def _unfolded(cells: Sequence[Cell]) -> Iterator[tuple[Cell, ...]]:
    """A row's plain cells, and then those of each side and view that its headings name."""
    by_position = defaultdict(list)
    for cell in cells:
        by_position[cell.column.side, cell.column.view].append(cell)
    plain = by_position.pop(("", ""), [])
    if any(cell.column.field not in _CONTEXT for cell in plain) or not by_position:
        yield tuple(plain)
    for (side, view), own in by_position.items():
        stated: dict[Field | None, str] = {Field.SIDE: side, Field.VIEW: view}
        context = [
            c for c in plain if c.column.field in _CONTEXT and not stated.get(c.column.field)
        ]
        position = [Cell(Column(str(key), key), text) for key, text in stated.items() if text]
        yield (*context, *position, *own)
