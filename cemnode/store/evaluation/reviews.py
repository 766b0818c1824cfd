"""Readers' opinions: first blind grades, then a verdict on each lesion."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from cemnode.analysis.results import BPE_LEVELS, StudyResult
from cemnode.errors import CemnodeError
from cemnode.evaluation.exams import BIRADS, Grade, Region, Review, Verdict
from cemnode.store.audit import Action, record
from cemnode.store.evaluation import rows
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import ExamRow, ReviewRow

MAX_MISSED = 100  # lesions that one reader may draw in one exam


class ReviewError(CemnodeError):
    """A review was not stored. The message is for the reader."""


class ExamChanged(ReviewError):
    """The exam was corrected, withdrawn or deleted after the reader's page was made."""


@dataclass(frozen=True)
class Reviews:
    """A review counts only while the exam has the images that the reader saw.

    `by` names the reader in the audit trail, if there is more to say than the name.
    """

    database: Database

    def of(self, study_uid: str, reader: str) -> Review | None:
        """The reader's own review. While there is none, the reader must not see the result."""
        query = select(*rows.REVIEW_COLUMNS).join_from(ExamRow, ReviewRow, rows.REVIEW_COUNTS)
        query = query.where(ExamRow.study_uid == study_uid, ReviewRow.reader == reader)
        with self.database.read() as session:
            found = session.execute(query).first()
        return rows.review_of(found) if found else None

    def grade(
        self,
        study_uid: str,
        reader: str,
        pictures: str,
        grades: Mapping[str, Grade],
        is_blind: bool = True,
        by: str = "",
    ) -> None:
        """Store the first step, which cannot be changed later. Raises `ReviewError`.

        `pictures` is that of the `OpenExam` that was shown. Each side with a crop needs a grade.
        """
        with self.database.write() as session:
            exam = rows.locked_exam(session, study_uid)
            if not (exam and exam.digests and exam.pictures == pictures):
                raise ExamChanged("the exam's images have changed; look at it again")
            views = rows.VIEWS.validate_json(rows.detail_of(session, exam).views)
            if grades.keys() != {view.side for view in views} or not all(
                bpe in range(len(BPE_LEVELS)) and birads in BIRADS
                for bpe, birads in grades.values()
            ):
                raise ReviewError("each breast that is shown needs a BPE grade and a BI-RADS")
            own = select(ReviewRow.pictures).filter_by(exam_id=exam.id, reader=reader)
            if pictures in (earlier := session.scalars(own).all()):
                raise ReviewError("you have graded this exam, and blind grades cannot be changed")
            row = ReviewRow(
                exam_id=exam.id,
                reader=reader,
                pictures=pictures,
                version=exam.version,
                is_blind=is_blind and not earlier,
                graded_at=time.time(),
                verdicts=rows.NO_ITEMS,
                missed=rows.NO_ITEMS,
            )
            for side, grade in grades.items():
                setattr(row, f"{rows.PREFIXES[side]}_bpe", grade.bpe)
                setattr(row, f"{rows.PREFIXES[side]}_birads", grade.birads)
            session.add(row)
            record(session, study_uid, Action.REVIEWED, f"grades, by {by or reader}")

    def finish(
        self,
        study_uid: str,
        reader: str,
        marks: str,
        accepted: Mapping[int, bool],
        missed: Sequence[Region] = (),
        by: str = "",
    ) -> None:
        """Store the second step, in the place of any earlier one. Raises `ReviewError`.

        `marks` is that of the `OpenExam` that was shown. `accepted` needs each lesion's number.
        """
        with self.database.write() as session:
            exam = rows.locked_exam(session, study_uid)
            own = select(ReviewRow).join(ExamRow, rows.REVIEW_COUNTS)
            own = own.where(ExamRow.study_uid == study_uid, ReviewRow.reader == reader)
            # One answer for both, or a blind reader could find out which `marks` is right.
            if not (exam and (row := session.scalar(own)) and exam.marks == marks):
                raise ExamChanged("the exam has changed, or lacks your grades; look at it again")
            result = StudyResult.model_validate_json(rows.detail_of(session, exam).result)
            _check_drawn(result, missed)
            row.verdicts = rows.VERDICTS.dump_json(_verdicts(result, accepted)).decode()
            row.missed = rows.REGIONS.dump_json(tuple(missed)).decode()
            row.marks = marks
            row.version = exam.version
            row.finished_at = time.time()
            record(session, study_uid, Action.REVIEWED, f"lesions, by {by or reader}")


def _verdicts(result: StudyResult, accepted: Mapping[int, bool]) -> tuple[Verdict, ...]:
    if accepted.keys() != {lesion.number for lesion in result.lesions}:
        raise ReviewError("accept or reject each lesion")
    return tuple(
        Verdict(
            lesion.number,
            lesion.laterality,
            accepted[lesion.number],
            tuple(Region(v.label, v.laterality, mark.box) for v, mark in result.marks_of(lesion)),
        )
        for lesion in result.lesions
    )


def _check_drawn(result: StudyResult, missed: Sequence[Region]) -> None:
    if len(missed) > MAX_MISSED:
        raise ReviewError(f"at most {MAX_MISSED} lesions can be drawn in one exam")
    views = {(view.label, view.laterality) for view in result.views}
    for view, side, box in missed:
        is_box = all(map(math.isfinite, box)) and box[0] < box[2] and box[1] < box[3]
        if not is_box or (view, side) not in views:
            raise ReviewError("a drawn lesion must be a box on one of the exam's views")
