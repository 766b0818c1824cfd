"""Which views a row of labels is about."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from cemnode.evaluation.label_sheets import Row, SheetError
from cemtrain.data.site.archive import Found

SIDES = {"l": "L", "left": "L", "r": "R", "right": "R"}


class Matcher:
    """An index of the archive's views by their identifiers."""

    def __init__(self, views: Sequence[Found]) -> None:
        self._index: dict[tuple[str, str], list[Found]] = defaultdict(list)
        for found in views:
            for column, value in _identifiers(found).items():
                self._index[column, _loose(value)].append(found)

    def views_of(self, row: Row) -> list[Found]:
        """One image, or the views of one study that fit the row's side and view."""
        # Spreadsheets mangle IDs and dates, so with a UID they have no say.
        columns = (
            ["image_uid"]
            if row["image_uid"]
            else [c for c in ("patient_id", "accession") if row[c]]
        )
        if not columns:
            raise SheetError(f"{row.place}: it has no image_uid, patient_id or accession")
        views = self._index.get((columns[0], _loose(row[columns[0]])), [])
        for column in columns:
            alike = [v for v in views if _loose(_identifiers(v)[column]) == _loose(row[column])]
            views = [v for v in alike if _identifiers(v)[column] == row[column]] or alike
            views = _some(row, column, views)
        if row["study_date"] and not row["image_uid"]:
            days = _readings_of_date(row)
            views = _some(
                row, "study_date", [v for v in views if v.header.listing.study_date in days]
            )
        if len({view.header.study_uid for view in views}) > 1:
            raise SheetError(
                f"{row.place}: it fits several studies; add accession, or study_date as 2025-01-31"
            )
        if row["side"]:
            side = SIDES[row.choice("side", list(SIDES))]
            views = _some(row, "side", [v for v in views if v.header.position.laterality == side])
        if name := row["view"].upper():
            views = _some(row, "view", [v for v in views if v.header.position.view == name])
        return views


def _identifiers(found: Found) -> dict[str, str]:
    listing = found.header.listing
    return {
        "image_uid": found.header.uid,
        "patient_id": listing.patient_id,
        "accession": listing.accession,
    }


def _loose(text: str) -> str:
    """As a spreadsheet may leave it: without leading zeros, or with a decimal one."""
    return re.sub(r"^0*(\d+)([.,]0)?$", r"\1", text).casefold()


def _some(row: Row, column: str, views: list[Found]) -> list[Found]:
    if not views:
        raise SheetError(f"{row.place}: no view fits its {column} {row[column]!r}")
    return views


def _readings_of_date(row: Row) -> set[str]:
    """Day and month may be either way round; the patient's studies then decide, or fail to."""
    text = re.sub(r"[ T]\d\d?:\d\d.*", "", row["study_date"])
    if re.fullmatch(r"\d{8}([.,]0)?", text):
        return {text[:8]}
    if match := re.fullmatch(r"(\d{4})\W(\d\d?)\W(\d\d?)", text):
        return {"{}{:0>2}{:0>2}".format(*match.groups())}
    if match := re.fullmatch(r"(\d\d?)\W(\d\d?)\W(\d{4}|\d\d)", text):
        first, second, year = match[1].zfill(2), match[2].zfill(2), f"20{match[3]}"[-4:]
        return {year + first + second, year + second + first}
    if re.fullmatch(r"\d{5}", text):  # Excel's count of days
        return {f"{date(1899, 12, 30) + timedelta(int(text)):%Y%m%d}"}
    for spelling in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"):
        with suppress(ValueError):
            return {datetime.strptime(re.sub(r"\W+", " ", text), spelling).strftime("%Y%m%d")}
    raise SheetError(f"{row.place}: study_date is {row['study_date']!r}; write it like 2025-01-31")
