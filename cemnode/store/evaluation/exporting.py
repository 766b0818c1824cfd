"""Every study that an export must account for, kept or not."""

from datetime import date
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from cemnode.config.evaluation import EvaluationSettings
from cemnode.evaluation.exams import Exam, ExamState, day_of
from cemnode.reports.kinds import WithdrawalCause
from cemnode.store.evaluation.exams import Exams
from cemnode.store.evaluation.rows import Summary
from cemnode.store.sql.evaluation_tables import ExamRow
from cemnode.store.sql.tables import Study
from cemnode.store.states import State


class LeftOut(StrEnum):
    """Why a study has no scores in an export. The values are written, so they never change."""

    WITHDRAWN = "withdrawn"
    PATIENT_IN_DOUBT = "patient_in_doubt"
    IMAGES_REJECTED = "images_rejected"
    PENDING = "pending"
    FAILED = "failed"
    NOT_ASSESSED = "not_assessed"
    # The node has these studies, and no exam of them.
    NOT_CEM = "not_cem"
    WAITING = "waiting"
    NOT_KEPT = "not_kept"


_OF_WITHDRAWALS: dict[str, LeftOut] = {
    WithdrawalCause.ADMIN: LeftOut.WITHDRAWN,
    WithdrawalCause.PATIENT_IN_DOUBT: LeftOut.PATIENT_IN_DOUBT,
    WithdrawalCause.IMAGES: LeftOut.IMAGES_REJECTED,
}
_OF_STATES = {
    ExamState.PENDING: LeftOut.PENDING,
    ExamState.FAILED: LeftOut.FAILED,
    ExamState.SKIPPED: LeftOut.NOT_ASSESSED,
}


class Entry(NamedTuple):
    """One study of an export."""

    exam: Exam
    summary: Summary
    scanner_model: str
    left_out: LeftOut | None


def load_export(
    exams: Exams, settings: EvaluationSettings, first: date | None, last: date | None
) -> list[Entry]:
    """The exams of these days, and then the node's other studies of these days."""
    loaded = exams.load(settings, first, last)
    span = first or date.min, last or date.max
    query = select(ExamRow.study_uid, ExamRow.summary, ExamRow.scanner_model, ExamRow.withdrawal)
    with exams.database.read() as session:
        found = session.connection().execute(query.where(ExamRow.day.between(*span)))
        more = {row[0]: row for row in found}
        others = [entry for entry in _not_kept(session) if span[0] <= entry.exam.day <= span[1]]
    entries = []
    for exam in loaded:
        if row := more.get(exam.study_uid):  # unless it was deleted meanwhile
            _, stored, scanner_model, cause = row
            left_out = _OF_WITHDRAWALS[cause] if cause else _OF_STATES.get(exam.state)
            is_pending = left_out is LeftOut.PENDING
            summary = Summary() if is_pending else Summary.model_validate_json(stored)
            entries.append(Entry(exam, summary, scanner_model, left_out))
    return entries + others


def _not_kept(session: Session) -> list[Entry]:
    entries = []
    for study in session.scalars(
        select(Study).where(~exists().where(ExamRow.study_uid == Study.uid))
    ):
        left_out = LeftOut.NOT_KEPT
        if study.waiting:
            left_out = LeftOut.WAITING
        elif study.status == State.SKIPPED and not study.is_kept:
            left_out = LeftOut.NOT_CEM
        day = day_of(study.study_date) or date.fromtimestamp(study.last_received_at)
        exam = Exam(study.uid, study.patient_id, day, ExamState.SKIPPED, accession=study.accession)
        entries.append(Entry(exam, Summary(), "", left_out))
    return entries
