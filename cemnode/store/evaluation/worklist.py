"""The exams that a reader has to review.

Which exams are listed, and their order, never depend on a result, an opinion or an outcome.
"""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import Select, func, select, tuple_
from sqlalchemy.orm import aliased

from cemnode.store.evaluation import rows
from cemnode.store.sql.conditions import UNSETTLED_UIDS
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import ExamRow, ReviewRow

_ORDER = ExamRow.day, ExamRow.id
_IS_FINISHED = func.coalesce(ReviewRow.marks, "") == ExamRow.marks


class Progress(StrEnum):
    """How far a reader has got with an exam."""

    UNREAD = "unread"
    GRADED = "graded"
    FINISHED = "finished"


class WorklistLine(NamedTuple):
    """An exam that can be reviewed."""

    study_uid: str
    patient_id: str
    accession: str
    day: date
    age: int | None
    progress: Progress


@dataclass(frozen=True)
class Worklist:
    """One reader's exams. An exam that `readers_per_exam` others have graded is not among them."""

    database: Database
    reader: str
    readers_per_exam: int | None = None

    def page(
        self, finished: bool, words: str, limit: int, offset: int
    ) -> tuple[list[WorklistLine], int]:
        """Some of the exams that are `finished` or open and fit `words`, and how many do in all.

        Open ones come oldest first, and finished ones in the reverse order of finishing.
        """
        query = self._exams(finished).where(rows.exam_fits(words))
        order = [ReviewRow.finished_at.desc()] if finished else _ORDER
        shown = ExamRow.patient_id, ExamRow.accession, ExamRow.day, ExamRow.age, ReviewRow.id
        listed = query.add_columns(*shown).order_by(*order).limit(limit).offset(offset)
        begun = Progress.FINISHED if finished else Progress.GRADED
        with self.database.read() as session:
            total = session.execute(select(func.count()).select_from(query.subquery())).scalar_one()
            lines = [
                WorklistLine._make((*values, begun if review else Progress.UNREAD))
                for *values, review in session.execute(listed)
            ]
        return lines, total

    def next_after(self, study_uid: str = "") -> str | None:
        """The study of the first open exam after this one, or of the first of all without one."""
        query = self._exams(finished=False).order_by(*_ORDER).limit(1)
        with self.database.read() as session:
            if place := session.execute(select(*_ORDER).filter_by(study_uid=study_uid)).first():
                query = query.where(tuple_(*_ORDER) > tuple(place))
            return session.scalar(query)

    def _exams(self, finished: bool) -> Select[Any]:
        own = rows.REVIEW_COUNTS & (ReviewRow.reader == self.reader)
        query = select(ExamRow.study_uid).join(ReviewRow, own, isouter=not finished)
        query = query.where(ExamRow.digests != "", _IS_FINISHED if finished else ~_IS_FINISHED)
        if finished:
            return query
        # A reader is blind only once, which must not be spent on images that are about to change.
        query = query.where(ExamRow.study_uid.not_in(UNSETTLED_UIDS))
        if not self.readers_per_exam:
            return query
        other = aliased(ReviewRow)
        graded = (other.exam_id == ExamRow.id) & (other.pictures == ExamRow.pictures)
        readers = select(func.count()).where(graded, other.is_blind).scalar_subquery()
        return query.where(ReviewRow.id.is_not(None) | (readers < self.readers_per_exam))
