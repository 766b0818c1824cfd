"""One row's statement about a patient, a breast or a view, with its cells as typed values."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from functools import partial
from typing import TypeVar

from cemnode.evaluation.sheets.dates import read_date
from cemnode.evaluation.sheets.diagnoses import Diagnosis, read_diagnosis
from cemnode.evaluation.sheets.grids import SheetError
from cemnode.evaluation.sheets.headings import DIAGNOSES, Column, Field, read_sides
from cemnode.evaluation.sheets.options import IGNORE, DateOrder, SheetOptions, squeezed

T = TypeVar("T")

_YES = ("yes", "y", "true", "1", "x")
_NO = ("no", "n", "false", "0")
_TISSUE = re.compile(
    "(?:core|needle|vacuum|assisted|surgical|excisional)*(?:biopsy|bx)|core|cnb|vabb?|fna|surgery|"
    "excision|lumpectomy|mastectomy|(?:histo)?pathology|histology"
)


@dataclass(frozen=True)
class Cell:
    """A filled cell. `date_order` is that of its column, where it is known."""

    column: Column
    text: str
    date_order: DateOrder | None = None


class Source(StrEnum):
    """How a diagnosis is known."""

    PATHOLOGY = "pathology"
    FOLLOW_UP = "follow_up"


@dataclass(frozen=True)
class StatedDiagnosis:
    """The diagnosis in one cell."""

    diagnosis: Diagnosis
    source: Source
    cell: Cell

    @property
    def is_all_clear(self) -> bool:
        """Whether it states no lesion, or a follow-up that found no cancer."""
        is_benign_course = self.source is Source.FOLLOW_UP and self.diagnosis is Diagnosis.BENIGN
        return self.diagnosis is Diagnosis.NORMAL or is_benign_course


@dataclass(frozen=True)
class Record:
    """The filled cells of a row that are about the same side and view.

    Whatever reads a value raises `SheetError`, with the place, if it is not understood.
    """

    place: str  # the file, worksheet and row
    cells: tuple[Cell, ...]
    options: SheetOptions

    def all_of(self, *fields: Field) -> list[Cell]:
        """The cells that hold one of these fields."""
        return [cell for cell in self.cells if cell.column.field in fields]

    def text(self, field: Field) -> str:
        """The field as it is written, or an empty string."""
        return next((cell.text for cell in self.all_of(field)), "")

    def identifier(self, field: Field) -> str:
        """An ID as it is written, or an empty string."""
        if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", text := self.text(field)):
            raise self.error(
                f"a spreadsheet has rounded its {field} to {text}; format that column as text"
            )
        return text

    def value(self, field: Field, read: Callable[[str], T | None], expected: str) -> T | None:
        """The field as `read` understands it, or None if it is empty."""
        return next((self.read(cell, read, expected) for cell in self.all_of(field)), None)

    def read(self, cell: Cell, read: Callable[[str], T | None], expected: str) -> T | None:
        """A cell as `read` understands it, after `--map`. None if it is mapped to `ignore`."""
        column = cell.column
        own = self.options.rename(f"{column.heading}:{cell.text}", f"{column.field}:{cell.text}")
        # What is mapped without naming a column counts in the columns where it makes sense.
        for text in [own] if own else filter(None, [self.options.rename(cell.text), cell.text]):
            if text.casefold() == IGNORE:
                return None
            if (value := read(text)) is not None:
                return value
        raise self.error(f"{column.heading} is {cell.text[:80]!r}; expected {expected}")

    @property
    def sides(self) -> tuple[str, ...]:
        """The breasts that it names, if any."""
        return self.value(Field.SIDE, read_sides, "left, right or both") or ()

    @property
    def diagnoses(self) -> list[StatedDiagnosis]:
        """What each of its columns of pathology and follow-up says."""
        basis = self.value(Field.BASIS, _read_source, "biopsy, surgery or follow-up")
        expected = "a known term. Say what it means with --map 'TERM=benign', or =malignant"
        stated = []
        for cell in self.all_of(*DIAGNOSES):
            field = cell.column.field
            source = basis or Source.PATHOLOGY
            if field is Field.FOLLOW_UP or "followup" in squeezed(cell.text):
                source = Source.FOLLOW_UP
            clear = Diagnosis.NORMAL if source is Source.FOLLOW_UP else Diagnosis.BENIGN
            read = _read_cancer if field is Field.CANCER else partial(read_diagnosis, clear=clear)
            if diagnosis := self.read(cell, read, expected):
                stated.append(StatedDiagnosis(diagnosis, source, cell))
        denies_cancer = any(s.cell.column.field is Field.CANCER and s.is_all_clear for s in stated)
        if denies_cancer and any(each.diagnosis.is_cancer for each in stated):
            raise self.error("it says both that there is a cancer and that there is none")
        return stated

    def require_side(self) -> None:
        """Raise `SheetError` if it states a lesion and no side. An all-clear is said of both."""
        for each in () if self.sides else self.diagnoses:
            if not each.is_all_clear:
                raise self.error(f"{each.cell.text[:80]!r} needs a side: left, right or both")

    def days(self, field: Field) -> set[date]:
        """The days that a date may mean: none if it is empty, two if its order is not known."""
        order = next((cell.date_order for cell in self.all_of(field)), None)
        expected = "a date such as 2025-01-31"
        return self.value(field, lambda text: read_date(text, order) or None, expected) or set()

    def day(self, field: Field) -> date | None:
        """A date, or None if it is empty."""
        days = self.days(field)
        if len(days) > 1:
            raise self.ambiguous_date(field)
        return min(days, default=None)

    def ambiguous_date(self, field: Field) -> SheetError:
        """The error for a date whose day and month can be swapped."""
        return self.error(
            f"the date {self.text(field)!r} may have the day or the month first; "
            "say which with --date-order dmy or mdy"
        )

    def error(self, problem: str) -> SheetError:
        """The error for a problem with this row."""
        return SheetError(f"{self.place}: {problem}")


def read_yes_or_no(text: str) -> bool | None:
    """None if `text` is neither."""
    word = without_zero_decimals(text.casefold())
    return word in _YES if word in _YES + _NO else None


def read_number(text: str) -> float | None:
    """A number from 0 up, with a point or a comma. None also if 1.200 may be 1200."""
    if re.fullmatch(r"[1-9][.,]\d{3}", text):
        return None
    text = re.sub(r"^(\d{1,3})(?:\s|\.(?=\d{3},)|,(?=\d{3}\.))(?=\d{3})", r"\1", text)  # thousands
    if not re.fullmatch(r"\d{1,9}([.,]\d*)?([eE][+-]?\d\d?)?", text):
        return None
    return float(text.replace(",", "."))


def without_zero_decimals(text: str) -> str:
    """A whole number without the decimals that a spreadsheet may add; other text as it is."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text)


def _read_source(text: str) -> Source | None:
    if re.fullmatch("(?:imaging|clinical)?(?:followup|fu)", squeezed(text)):
        return Source.FOLLOW_UP
    return Source.PATHOLOGY if _TISSUE.fullmatch(squeezed(text)) else None


def _read_cancer(text: str) -> Diagnosis | None:
    if (is_cancer := read_yes_or_no(text)) is None:
        return read_diagnosis(text)
    return Diagnosis.MALIGNANT if is_cancer else Diagnosis.NORMAL
