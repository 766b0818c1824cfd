"""Turn a sheet into records. A column or worksheet that is not understood stops the reading."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from openpyxl.utils import get_column_letter

from cemnode.evaluation.sheets.dates import order_of
from cemnode.evaluation.sheets.grids import HEADER_SEARCH_ROWS, Grid, SheetError, read_grids
from cemnode.evaluation.sheets.headings import (
    DIAGNOSES,
    IDENTIFIERS,
    Column,
    Field,
    field_of,
    mentions_side,
    read_heading,
    read_sides,
)
from cemnode.evaluation.sheets.options import IGNORE, SheetOptions, squeezed
from cemnode.evaluation.sheets.records import Cell, Record

WORKSHEET = "worksheet"  # mapped to a field, it makes each worksheet's name a cell of its rows

_DATES = (Field.STUDY_DATE, Field.OUTCOME_DATE, Field.DATE)
_CONTEXT = (*IDENTIFIERS, *_DATES, Field.SIDE, Field.VIEW, Field.READER)
_EMPTY = ("", "-", "\u2013", "\u2014", "n/a", "na", "#n/a", "nan", "null")
_VAGUE_IDS = {"id", "patient"}  # the patient's ID, unless another column identifies the row
_EDGES = {"left": Field.X0, "top": Field.Y0, "right": Field.X1, "bottom": Field.Y1}
_COMMENTARY = re.compile("notes?|readme|instructions?|legend|key|codes|codebook|info|about|lists?")


@dataclass
class Sheet:
    """A sheet's records, and what the user should know of how it was read."""

    records: list[Record] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_sheet(path: Path, options: SheetOptions) -> Sheet:
    """The records of a CSV file, or of every worksheet of a workbook. Raises `SheetError`."""
    sheet = Sheet()
    headless = []
    for grid in read_grids(path):
        title = grid.worksheet
        start = _header_row(grid, options)
        is_commentary = start is None and _COMMENTARY.fullmatch(squeezed(title))
        if is_commentary or options.rename(title) == IGNORE:
            sheet.notes.append(f"Ignored the worksheet {title}.")
        elif start is not None:
            name = f"{path.name}, worksheet {title}" if title else path.name
            _read_table(name, grid, start, options, sheet)
            if not title:
                break  # the separator is found
        elif title and any(sum(map(bool, row)) > 1 for row in grid.rows):
            headless.append(title)
    wanted = "no header row with a patient ID, accession or image UID"
    if sheet.records and headless:
        raise SheetError(
            f"the worksheet {headless[0]} of {path.name} has {wanted}; "
            f"add one, or pass --map '{headless[0]}=ignore'"
        )
    if not sheet.records:
        raise SheetError(
            f"{path} has {wanted} and rows under it; "
            "name such a column with --map 'HEADING=patient_id'"
        )
    sheet.notes = list(dict.fromkeys(sheet.notes))
    return sheet


def _header_row(grid: Grid, options: SheetOptions) -> int | None:
    """Of the first rows that name an identifier, the one with the most known headings."""
    known = {}
    for number, row in enumerate(grid.rows[:HEADER_SEARCH_ROWS]):
        headings = {options.rename(cell) or cell for cell in row if cell}
        fields = list(map(field_of, headings))
        has_id = any(f in IDENTIFIERS for f in fields) or set(map(squeezed, headings)) & _VAGUE_IDS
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
    columns = _columns(name, header, filled, options)
    if ignored := [c.heading for n, c in columns.items() if not c.field and n in filled]:
        sheet.notes.append(f"Ignored the columns {', '.join(ignored)}.")
    orders = {
        position: options.date_order or order_of(filled[position])
        for position, column in columns.items()
        if column.field in _DATES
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


def _columns(
    name: str, header: Sequence[str], filled: Mapping[int, list[str]], options: SheetOptions
) -> dict[int, Column]:
    """The meaning of each column that has cells, by its position."""
    columns = {}
    vague = {}
    unknown = []
    # Beside "top", "left" is an edge of a box and not a breast.
    edges = _EDGES if "top" in map(squeezed, header) else {}
    for position, cells in sorted(filled.items()):
        heading = header[position] if position < len(header) else ""
        heading = heading or f"column {get_column_letter(min(position + 1, 18278))}"
        meaning = options.rename(heading) or edges.get(squeezed(heading), heading)
        if squeezed(meaning) in _VAGUE_IDS:
            vague[position] = heading
        elif column := read_heading(meaning, cells):
            columns[position] = replace(column, heading=heading)
        elif position == 0 and not header[0] and all(map(str.isdigit, cells)):
            columns[position] = Column(heading, None)  # the row numbers that pandas and R write
        else:
            unknown.append(heading)
    is_identified = any(column.field in IDENTIFIERS for column in columns.values())
    for position, heading in vague.items():
        columns[position] = Column(heading, None if is_identified else Field.PATIENT_ID)
    if unknown:
        raise SheetError(
            f"{name}: {', '.join(map(repr, unknown))} might narrow or change a label. Say what "
            f"each holds, as in --map '{unknown[0]}=side' or ='bpe reader Ann', "
            f"or pass --map '{unknown[0]}=ignore'"
        )
    _check_distinct(name, [column for column in columns.values() if column.field])
    return columns


def _check_distinct(name: str, columns: Sequence[Column]) -> None:
    """A breast may have several diagnoses, but of all else a row has one."""
    seen: dict[Column, Column] = {}
    for column in columns:
        heading = squeezed(column.heading) if column.field in DIAGNOSES else ""
        first = seen.setdefault(replace(column, heading=heading), column)
        if first is not column:
            raise SheetError(
                f"{name}: the columns {first.heading!r} and {column.heading!r} both hold "
                f"{column.field}; rename one, or ignore it with --map"
            )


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
