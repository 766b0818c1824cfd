"""A label sheet with a row for each view that was found."""

from collections.abc import Sequence
from pathlib import Path

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import get_column_letter

from cemnode.spreadsheet import write_csv
from cemtrain.data.site.archive import Found
from cemtrain.errors import DataError

KEYS = ("patient_id", "accession", "study_date", "side", "view", "image_uid")
LABELS = ("pathology", "x0", "y0", "x1", "y1", "bpe_1", "bpe_2", "site")


def keys_of(found: Found) -> list[str]:
    """The view's cells for the columns `KEYS`."""
    header = found.header
    listing = header.listing
    position = header.position
    return [
        listing.patient_id,
        listing.accession,
        listing.study_date,
        position.laterality,
        position.view,
        header.uid,
    ]


def write_template(views: Sequence[Found], path: Path) -> None:
    """Write a new .xlsx or .csv file that only its owner can read."""
    if path.exists():
        raise DataError(f"{path} exists already, and may hold labels; name another file")
    rows = [[*KEYS, *LABELS], *(keys_of(found) + [""] * len(LABELS) for found in views)]
    if path.suffix.lower() != ".xlsx":
        write_csv(path, rows)
        return
    workbook = openpyxl.Workbook()
    sheet = workbook.worksheets[0]
    for number, row in enumerate(rows, 1):
        for column, text in enumerate(row, 1):
            if text:
                cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub("", text))
                cell.data_type, cell.number_format = "s", "@"  # no formula, and no lost zeros
    for column in range(1, len(rows[0]) + 1):
        sheet.column_dimensions[get_column_letter(column)].width = 14
    sheet.freeze_panes = "A2"
    path.touch(mode=0o600)
    workbook.save(path)
