"""Read kept exams: all at once for figures, or one with its result and crops."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.config.evaluation import EvaluationSettings
from cemnode.evaluation.crops import KeptView
from cemnode.evaluation.exams import Exam, ExamState, Review, Shadow
from cemnode.evaluation.outcomes import KeptOutcome, Window, with_outcomes
from cemnode.evaluation.sheets.diagnoses import Diagnosis
from cemnode.store.evaluation import rows
from cemnode.store.spool import Spool
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import (
    Crop,
    ExamDetail,
    ExamRow,
    OutcomeRow,
    ReviewRow,
    ShadowRow,
)
from cemnode.study.roles import Role

SECRET_FILE = "secret"
_PAGE = 200


@dataclass(frozen=True)
class OpenExam:
    """One exam with all that a page or a training set is made from."""

    exam: Exam  # without its outcomes
    result: StudyResult | None  # None once it is withdrawn
    views: tuple[KeptView, ...]  # empty until the crops are made
    crops: Mapping[tuple[str, Role], Path]  # PNG files, by the view's label and the role
    pictures: str  # changes when its images are corrected
    marks: str  # changes then too, and when its lesions change


@dataclass(frozen=True)
class Exams:
    """Exams come in the order of their dates, and within a day in the order of arrival."""

    database: Database
    spool: Spool

    @property
    def secret_file(self) -> Path:
        """Holds the secret behind this node's pseudonyms. `Secrets` makes it on first use."""
        return self.spool.root.with_name(SECRET_FILE)

    def load(
        self, settings: EvaluationSettings, first: date | None = None, last: date | None = None
    ) -> list[Exam]:
        """The exams of these days, with their outcomes, reviews and shadows."""
        with self.database.read() as session, without_collection():
            # An outcome's exam depends on the patient's other exams, whatever their days.
            outcomes = list(numbered_outcomes(session).values())
            exams = with_outcomes(load_exams(session), outcomes, window_of(settings))
        return [exam for exam in exams if (first or date.min) <= exam.day <= (last or date.max)]

    def count(self) -> int:
        """How many exams are kept."""
        with self.database.read() as session:
            return session.execute(select(func.count(ExamRow.id))).scalar_one()

    def has(self, study_uid: str) -> bool:
        """Whether an exam of this study is kept."""
        with self.database.read() as session:
            return session.scalar(select(ExamRow.id).filter_by(study_uid=study_uid)) is not None

    def open(self, study_uid: str) -> OpenExam | None:
        """The exam of this study, if one is kept."""
        return next(iter(self._opened([study_uid])), None)

    def open_all(self, study_uids: list[str]) -> Iterator[OpenExam]:
        """Those of these exams that are still kept, read a page at a time."""
        for start in range(0, len(study_uids), _PAGE):
            yield from self._opened(study_uids[start : start + _PAGE])

    def shadow_result(self, study_uid: str, name: str) -> StudyResult | None:
        """The whole result of one shadow, with boxes in the same matrix as the node's own."""
        query = select(ShadowRow.result).filter_by(name=name).join(ExamRow)
        with self.database.read() as session:
            content = session.scalar(query.where(ExamRow.study_uid == study_uid))
        return StudyResult.model_validate_json(content) if content else None

    def _opened(self, study_uids: list[str]) -> list[OpenExam]:
        chosen = ExamRow.study_uid.in_(study_uids)
        # One statement, so that a correction cannot come between a result and its hashes.
        details = select(
            ExamRow.study_uid, ExamRow.pictures, ExamRow.marks, ExamDetail.result, ExamDetail.views
        ).join(ExamDetail)
        files = select(ExamRow.study_uid, ExamRow.pictures, Crop.label, Crop.role, Crop.file)
        crops: dict[object, dict[tuple[str, Role], Path]] = defaultdict(dict)
        with self.database.read() as session:
            found = {row.study_uid: row for row in session.execute(details.where(chosen))}
            exams = load_exams(session, chosen)
            for uid, pictures, label, role, file in session.execute(files.join(Crop).where(chosen)):
                crops[uid, pictures][label, Role(role)] = self.spool.path(file)
        return [
            OpenExam(
                exam,
                StudyResult.model_validate_json(row.result) if row.result else None,
                rows.VIEWS.validate_json(row.views),
                crops[exam.study_uid, row.pictures],
                row.pictures,
                row.marks,
            )
            for exam in exams
            if (row := found.get(exam.study_uid))
        ]


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would take longer over many new records than they do."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def window_of(settings: EvaluationSettings) -> Window:
    """How far from its exam an outcome may lie."""
    before = settings.pathology_days_before
    return Window(before, settings.pathology_days_after, settings.follow_up_days)


def numbered_outcomes(session: Session, *conditions: ColumnElement[bool]) -> dict[int, KeptOutcome]:
    """The stored outcomes that meet all `conditions`, by their row's ID."""
    query = select(OutcomeRow.id, *(getattr(OutcomeRow, name) for name in KeptOutcome._fields))
    diagnoses = {each.value: each for each in Diagnosis}
    found = session.connection().execute(query.where(*conditions).order_by(OutcomeRow.id)).all()
    return {row[0]: KeptOutcome(row[1], row[2], diagnoses[row[3]], *row[4:]) for row in found}


def load_exams(session: Session, *conditions: ColumnElement[bool]) -> list[Exam]:
    """The exams that meet all `conditions`, without their outcomes."""
    connection = session.connection()
    reviews: dict[int, tuple[Review, ...]] = defaultdict(tuple)
    query: Any = select(ExamRow.id, *rows.REVIEW_COLUMNS).join(ReviewRow, rows.REVIEW_COUNTS)
    for exam_id, *values in connection.execute(query.where(*conditions).order_by(ReviewRow.id)):
        reviews[exam_id] += (rows.review_of(values),)

    query = select(ExamRow.id, ShadowRow.name, ShadowRow.detector_id, ShadowRow.classifier_id)
    query = query.add_columns(ShadowRow.bpe, *rows.breast_columns(ShadowRow)).join(ShadowRow)
    shadow_rows = connection.execute(query.where(*conditions)).all()
    exam_rows = connection.execute(select(*_COLUMNS).where(*conditions)).all()
    models = rows.models_by_id(session)  # last, so that it has every model of those rows

    shadows: dict[int, dict[str, Shadow]] = defaultdict(dict)
    for exam_id, name, detector, classifier, bpe, *scores in shadow_rows:
        breasts = rows.breasts_of(scores)
        shadows[exam_id][name] = Shadow(models[detector], models[classifier], breasts, bpe)
    states = {state.value: state for state in ExamState}
    refused = cache(rows.REFUSED.validate_json)
    exams = [
        Exam(
            *row[1:4],
            states[row[4]],
            rows.breasts_of(row[-8:]),
            row[5],
            models.get(row[6]),
            models.get(row[7]),
            *row[8:15],
            refused(row[15]),
            tuple(row[16].split()),
            tuple(from_json(row[17])),
            reviews=reviews[row[0]],
            shadows=shadows[row[0]],
        )
        for row in exam_rows
    ]
    return sorted(exams, key=lambda exam: (exam.day, exam.kept_at))


# After the ID, in the order of the fields of `Exam`, and its breasts last.
_COLUMNS = (
    ExamRow.id,
    ExamRow.study_uid,
    ExamRow.patient_id,
    ExamRow.day,
    ExamRow.state,
    ExamRow.bpe,
    ExamRow.detector_id,
    ExamRow.classifier_id,
    ExamRow.scanner,
    ExamRow.software,
    ExamRow.age,
    ExamRow.issuer,
    ExamRow.accession,
    ExamRow.version,
    ExamRow.kept_at,
    ExamRow.refused,
    ExamRow.digests,
    ExamRow.statistics,
    *rows.breast_columns(ExamRow),
)
