"""Labels from a sheet. Every row that cannot be used is reported, not just the first."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cemnode.analysis.results import BPE_LEVELS
from cemnode.config.evaluation import EvaluationSettings
from cemnode.evaluation.sheets.diagnoses import Diagnosis, worst
from cemnode.evaluation.sheets.grids import SheetError
from cemnode.evaluation.sheets.headings import Field, mentions_side
from cemnode.evaluation.sheets.options import SheetOptions
from cemnode.evaluation.sheets.reader import read_sheet
from cemnode.evaluation.sheets.records import (
    Cell,
    Record,
    Source,
    StatedDiagnosis,
    read_yes_or_no,
    without_zero_decimals,
)
from cemtrain.data.labels.boxes import BOX_FIELDS, read_box
from cemtrain.data.labels.matching import Matcher
from cemtrain.data.labels.statements import GivenOutline, Labels, Statements, read_lesion_type
from cemtrain.data.site.archive import Found

UNNAMED_READER = "unnamed"
_TISSUE_HEADING = re.compile("histo|biopsy|bx|core|surg|excision", re.IGNORECASE)
_ROMAN = ("i", "ii", "iii", "iv")


def add_sheet(
    statements: Statements,
    path: Path,
    views: Sequence[Found],
    options: SheetOptions,
    window: EvaluationSettings,
    grades_from: int | None,
) -> None:
    """`grades_from` is the number that stands for minimal. Raises `SheetError` for the whole."""
    sheet = read_sheet(path, options)
    statements.notes += sheet.notes
    first_grade = _first_grade(sheet.records) if grades_from is None else grades_from
    readers = _readers(sheet.records)
    matcher = Matcher(views, sheet.records, window)
    for record in sheet.records:
        matched: list[Found] = []
        try:
            matched = matcher.views_of(record)
            for found in matched:
                labels = statements.labels[found]
                _add_lesions(labels, record, matched)
                _add_facts(labels, record, matched)
                for cell, grade in _grades(record, first_grade):
                    reader = readers[_reader(record, cell).casefold()]
                    labels.state(Field.BPE, grade, record.place, reader)
        except SheetError as error:
            statements.reject(str(error), matched or matcher.views_in_doubt(record))


def _add_lesions(labels: Labels, record: Record, views: Sequence[Found]) -> None:
    if _are_both_breasts(views):
        record.require_side()
    stated = record.diagnoses
    diagnosis = worst(each.diagnosis for each in stated)
    # "No cancer" is also said of a breast with a benign lesion.
    is_outright = all(
        each.source is Source.PATHOLOGY and each.cell.column.field is Field.PATHOLOGY
        for each in stated
    )
    if record.all_of(*BOX_FIELDS):
        if len(views) > 1:
            raise record.error(
                f"a box is on one image, but it fits {len(views)}; add side and view, or image_uid"
            )
        if diagnosis is Diagnosis.NORMAL and not is_outright:
            diagnosis = Diagnosis.BENIGN
        box = read_box(record, views[0].header.shape)
        labels.outlines.append(GivenOutline(box, diagnosis, record.place))
    elif diagnosis:
        labels.diagnoses.setdefault(diagnosis, record.place)
        labels.shares_diagnoses |= len(views) > 1
        if diagnosis is Diagnosis.NORMAL and is_outright:
            labels.said_normal = record.place
    if kind := record.value(Field.LESION_TYPE, read_lesion_type, "mass or non-mass"):
        labels.lesion_types.add(kind)
    is_biopsied = record.value(Field.BIOPSIED, read_yes_or_no, "yes or no")
    if is_biopsied is None:
        is_biopsied = any(_rests_on_tissue(each, record) for each in stated)
    labels.is_biopsied |= is_biopsied


def _rests_on_tissue(stated: StatedDiagnosis, record: Record) -> bool:
    """A plain "benign" may be a radiologist's opinion, unless the row or the heading says more."""
    if stated.source is not Source.PATHOLOGY or stated.diagnosis is Diagnosis.NORMAL:
        return False
    is_said = record.text(Field.BASIS) or _TISSUE_HEADING.search(stated.cell.column.heading)
    return bool(is_said) or stated.diagnosis is Diagnosis.HIGH_RISK


def _add_facts(labels: Labels, record: Record, views: Sequence[Found]) -> None:
    facts = {
        Field.SITE: record.value(Field.SITE, _read_site, "the name of a centre"),
        Field.FOLD: record.value(Field.FOLD, _read_whole_number, "a whole number"),
        Field.AGE: record.value(Field.AGE, _read_age, "a number of years"),
        Field.DENSITY: record.value(Field.DENSITY, _read_density, "A, B, C or D"),
    }
    for name, value in facts.items():
        if value is not None:
            labels.state(name, value, record.place)
    birads = record.value(Field.BIRADS, _read_birads, "a category from 0 to 6")
    # An exam's category is that of its worse breast, and says nothing of the other.
    is_of_this_breast = record.sides or birads == 1 or not _are_both_breasts(views)
    if birads is not None and is_of_this_breast:
        labels.birads = max(birads, labels.birads or 0)


def _are_both_breasts(views: Sequence[Found]) -> bool:
    return len({view.breast for view in views}) > 1


def _reader(record: Record, cell: Cell) -> str:
    return " ".join(f"{record.text(Field.READER)} {cell.column.reader}".split()) or UNNAMED_READER


def _readers(records: Sequence[Record]) -> dict[str, str]:
    """One spelling of each reader's name, which does not depend on the order of the rows."""
    names = {_reader(record, cell) for record in records for cell in record.all_of(Field.BPE)}
    return {name.casefold(): name for name in sorted(names, reverse=True)}


def _grades(record: Record, first_grade: int) -> Iterator[tuple[Cell, int]]:
    numbers = [str(first_grade + step) for step in range(len(BPE_LEVELS))]
    scales = (BPE_LEVELS, _ROMAN, numbers)
    grades = {name: grade for scale in scales for grade, name in enumerate(scale)}
    expected = f"one of {', '.join(BPE_LEVELS)}, or {numbers[0]} to {numbers[-1]}"
    for cell in record.all_of(Field.BPE):
        grade = record.read(cell, lambda text: grades.get(_plain(text)), expected)
        if grade is not None:
            yield cell, grade


def _first_grade(records: Sequence[Record]) -> int:
    """The number that stands for minimal, if the grades show it."""

    def read(text: str) -> str | None:
        return _plain(text) if _plain(text) in (*BPE_LEVELS, *"01234") else None

    written = set()
    for record in records:
        for cell in record.all_of(Field.BPE):
            with suppress(SheetError):  # it is reported with its row
                written.add(record.read(cell, read, ""))
    numbers = {int(text) for text in written if text and text.isdigit()}
    if numbers and (0 in numbers) == (4 in numbers):
        raise SheetError(
            f"the BPE grades are numbers from {min(numbers)} to {max(numbers)}, so minimal may be "
            "0 or 1; say which with --grades-from"
        )
    return int(4 in numbers)


def _plain(text: str) -> str:
    return without_zero_decimals(text.casefold())


def _read_whole_number(text: str) -> int | None:
    return int(_plain(text)) if re.fullmatch(r"\d{1,9}", _plain(text)) else None


def _read_age(text: str) -> int | None:
    match = re.fullmatch(r"(\d{1,3})([.,]\d+)? ?(y|years)?", _plain(text))
    return int(match[1]) if match else None


def _read_site(text: str) -> str | None:
    """In a pathology report, the site is where the biopsy was taken."""
    return None if mentions_side(text) or re.match(r"(?i)[lr]t?\b", text) else text


def _read_density(text: str) -> str | None:
    match = re.fullmatch(r"(?:acr ?)?([a-d])", _plain(text))
    return match[1].upper() if match else None


def _read_birads(text: str) -> int | None:
    match = re.fullmatch(r"(?:bi.?rads ?)?([0-6])[abc]?", _plain(text))
    return int(match[1]) if match else None
