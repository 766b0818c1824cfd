"""Give every filled column of a table its meaning, or say which have none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from openpyxl.utils import get_column_letter

from cemnode.evaluation.sheets.dates import is_half_converted
from cemnode.evaluation.sheets.grids import SheetError
from cemnode.evaluation.sheets.headings import (
    DATES,
    DIAGNOSES,
    IDENTIFIERS,
    Column,
    Field,
    read_heading,
)
from cemnode.evaluation.sheets.options import SheetOptions, squeezed

MAX_COLUMNS = 16_384  # as in Excel
VAGUE_IDS = {"id", "patient"}  # the patient's ID, unless another column identifies the row
_EDGES = {"left": Field.X0, "top": Field.Y0, "right": Field.X1, "bottom": Field.Y1}


def read_columns(
    name: str, header: Sequence[str], filled: Mapping[int, list[str]], options: SheetOptions
) -> dict[int, Column]:
    """The meaning of each column that has cells, by its position. Raises `SheetError`."""
    if max(filled, default=0) >= MAX_COLUMNS:
        raise SheetError(f"{name} is past the limit of {MAX_COLUMNS:,} columns")
    columns = {}
    vague = {}
    unknown = []
    # Beside "top", "left" is an edge of a box and not a breast.
    edges = _EDGES if "top" in map(squeezed, header) else {}
    for position, cells in sorted(filled.items()):
        heading = header[position] if position < len(header) else ""
        heading = heading or f"column {get_column_letter(position + 1)}"
        meaning = options.rename(heading) or edges.get(squeezed(heading), heading)
        if squeezed(meaning) in VAGUE_IDS:
            vague[position] = heading
        elif column := read_heading(meaning, cells, bool(options.rename(heading))):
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
    for position, column in columns.items():
        if column.field in DATES and is_half_converted(filled[position]):
            raise SheetError(
                f"{name}: {column.heading!r} has Excel dates up to the 12th and text for later "
                "days, so Excel may have swapped day and month; write them all as 2025-01-31"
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
