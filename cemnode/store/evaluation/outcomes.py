"""Store the rows of outcome sheets. Which exam each counts for is decided when they are read."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, bindparam, delete, insert, select
from sqlalchemy.orm import Session

from cemnode.evaluation.outcomes import KeptOutcome, Matcher, Window
from cemnode.evaluation.sheets.identifiers import loose_id
from cemnode.store.audit import Action, record
from cemnode.store.evaluation.exams import load_exams, numbered_outcomes
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import ExamRow, OutcomeRow


@dataclass(frozen=True)
class Stored:
    """What an import changed, counted in outcomes: one diagnosis of one breast."""

    added: int
    unchanged: int
    removed: int  # corrected by a row of the sheet, or replaced
    left: int  # earlier ones of the sheet's patients that it does not mention
    erased: set[KeptOutcome]  # those that may be of erased patients, and were not stored


@dataclass(frozen=True)
class Outcomes:
    """`erased_among` picks the IDs of erased patients from a sheet's."""

    database: Database
    erased_among: Callable[[Session, Iterable[str]], set[str]]

    def store(
        self, outcomes: Sequence[KeptOutcome], by: str, replace: bool = False, dry_run: bool = False
    ) -> Stored:
        """Store `outcomes` in the place of those of the same patient, side, date, exam and kind.

        With `replace` they take the place of all that these patients had.
        """
        erased = self._erased(outcomes)
        new = dict.fromkeys(each for each in outcomes if each not in erased)
        by_patient = defaultdict(list)
        for outcome in new:
            by_patient[loose_id(outcome.patient_id)].append(outcome)
        with self.database.write() as session:
            unchanged = set()
            gone = []
            left = 0
            for number, old in numbered_outcomes(session).items():
                if old in new:
                    unchanged.add(old)
                elif own := _of_same_patient(old, by_patient.get(loose_id(old.patient_id), ())):
                    if replace or _event(old) in map(_event, own):
                        gone.append(number)
                    else:
                        left += 1
            added = [outcome for outcome in new if outcome not in unchanged]
            if not dry_run:
                _write(session, added, gone)
                detail = f"{len(added)} outcomes added and {len(gone)} removed, by {by}"
                record(session, "", Action.IMPORTED, detail)
        return Stored(len(added), len(unchanged), len(gone), left, erased)

    def _erased(self, outcomes: Sequence[KeptOutcome]) -> set[KeptOutcome]:
        """A patient whose ID is like an erased one keeps the rows that are clearly hers."""
        with self.database.read() as session:
            if not (ids := self.erased_among(session, {each.patient_id for each in outcomes})):
                return set()
            kept = session.execute(select(ExamRow.patient_id, ExamRow.study_uid, ExamRow.accession))
            names = {(loose_id(exam.patient_id), name) for exam in kept for name in exam if name}

        def is_of_kept(each: KeptOutcome) -> bool:
            name = each.study_uid or each.accession or (each.is_verbatim and each.patient_id)
            return (loose_id(each.patient_id), name) in names

        return {each for each in outcomes if each.patient_id in ids and not is_of_kept(each)}


def _of_same_patient(old: KeptOutcome, alike: Iterable[KeptOutcome]) -> list[KeptOutcome]:
    """Those of `alike`, whose IDs differ from its ID by leading zeros at most."""
    return [
        each
        for each in alike
        if each.patient_id == old.patient_id or not (each.is_verbatim and old.is_verbatim)
    ]


def _event(outcome: KeptOutcome) -> tuple[object, ...]:
    exam = outcome.study_uid, loose_id(outcome.accession), outcome.study_date
    return outcome.side, outcome.day, outcome.is_follow_up, exam


def _write(session: Session, added: Sequence[KeptOutcome], gone: Sequence[int]) -> None:
    connection = session.connection()
    if gone:
        numbered = delete(OutcomeRow).where(OutcomeRow.id == bindparam("number"))
        connection.execute(numbered, [{"number": number} for number in gone])
    now = time.time()
    if rows := [o._asdict() | {"patient_key": loose_id(o.patient_id)} for o in added]:
        connection.execute(insert(OutcomeRow).values(imported_at=now), rows)


def of_patient(patient_id: str, study_uids: Collection[str]) -> ColumnElement[bool]:
    """The condition for the outcomes that may be of the patient with this ID and these exams.

    Her ID may be written otherwise in a sheet, and another patient may have one like it.
    """
    others = select(ExamRow).where(ExamRow.study_uid.not_in(study_uids))
    other_ids = others.with_only_columns(ExamRow.patient_id).where(ExamRow.patient_id != patient_id)
    namesakes = others.filter_by(patient_id=patient_id)
    accessions = namesakes.with_only_columns(ExamRow.accession).where(ExamRow.accession != "")
    return and_(
        OutcomeRow.patient_key == loose_id(patient_id),
        ~(OutcomeRow.is_verbatim & OutcomeRow.patient_id.in_(other_ids)),
        OutcomeRow.study_uid.not_in(namesakes.with_only_columns(ExamRow.study_uid)),
        OutcomeRow.accession.not_in(accessions),
    )


def delete_with_exam(session: Session, exam: ExamRow, window: Window) -> None:
    """Delete the outcomes that count for an exam that expires, or they might pass to another."""
    matcher = Matcher(load_exams(session, ExamRow.patient_id == exam.patient_id), window)
    own = of_patient(exam.patient_id, [exam.study_uid])
    for number, outcome in numbered_outcomes(session, own).items():
        matched = matcher.match(outcome)[1]
        if matched and matched.study_uid == exam.study_uid:
            session.execute(delete(OutcomeRow).filter_by(id=number))


def delete_unclaimed(session: Session, before: float) -> None:
    """Delete the outcomes that were imported `before`, unless their patient has an exam."""
    is_old = OutcomeRow.imported_at < before
    if keys := set(session.scalars(select(OutcomeRow.patient_key).where(is_old))):
        for key in keys - set(map(loose_id, session.scalars(select(ExamRow.patient_id)))):
            session.execute(delete(OutcomeRow).filter_by(patient_key=key).where(is_old))
