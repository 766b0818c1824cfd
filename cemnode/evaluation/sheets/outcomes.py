"""Read a sheet of pathology or follow-up, by patient, side and date."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from cemnode.evaluation.sheets.diagnoses import Diagnosis
from cemnode.evaluation.sheets.grids import SheetError
from cemnode.evaluation.sheets.headings import Field
from cemnode.evaluation.sheets.options import SheetOptions
from cemnode.evaluation.sheets.reader import read_sheet
from cemnode.evaluation.sheets.records import Record, Source


@dataclass(frozen=True)
class Outcome:
    """One diagnosis of one breast. It has at least one of the three identifiers."""

    place: str  # the file and row, for messages
    patient_id: str
    accession: str
    study_uid: str
    study_date: datetime.date | None  # of the exam that the row is about
    side: str
    date: datetime.date | None  # of the biopsy, or of the follow-up
    may_be_study_date: bool  # the heading of `date` does not say what it is the date of
    diagnosis: Diagnosis
    source: Source
    term: str  # as it was written


@dataclass(frozen=True)
class OutcomeSheet:
    """What a sheet says, a sentence for each row that cannot be used, and notes for the user."""

    outcomes: list[Outcome]
    problems: list[str]
    notes: list[str]


def read_outcomes(path: Path, options: SheetOptions) -> OutcomeSheet:
    """A row without a diagnosis gives no outcome. Raises `SheetError` for the sheet as a whole."""
    sheet = read_sheet(path, options)
    outcomes = []
    problems = []
    unused = {record.place for record in sheet.records}
    for record in sheet.records:
        try:
            outcomes += _outcomes(record)
        except SheetError as error:
            problems.append(str(error))
            unused.discard(record.place)
    if not (outcomes or problems):
        raise SheetError(f"{path} has no pathology or follow-up in any row")
    if unused := unused - {outcome.place for outcome in outcomes}:
        sheet.notes.append(f"Rows without pathology or follow-up: {len(unused)}.")
    return OutcomeSheet(outcomes, list(dict.fromkeys(problems)), sheet.notes)


def _outcomes(record: Record) -> list[Outcome]:
    if not (diagnoses := record.diagnoses):
        return []
    patient_id = record.identifier(Field.PATIENT_ID)
    accession = record.identifier(Field.ACCESSION)
    study_uid = record.identifier(Field.STUDY_UID)
    if not (patient_id or accession or study_uid):
        raise record.error("it has no patient ID or accession")
    day = record.day(Field.OUTCOME_DATE)
    study_date = record.day(Field.STUDY_DATE)
    may_be_study_date = not (day or study_date)
    if day:
        study_date = study_date or record.day(Field.DATE)
    else:
        day = record.day(Field.DATE)
    record.require_side()
    return [
        Outcome(
            place=record.place,
            patient_id=patient_id,
            accession=accession,
            study_uid=study_uid,
            study_date=study_date,
            side=side,
            date=day,
            may_be_study_date=may_be_study_date,
            diagnosis=stated.diagnosis,
            source=stated.source,
            term=stated.cell.text,
        )
        for side in record.sides or ("L", "R")
        for stated in diagnoses
    ]
