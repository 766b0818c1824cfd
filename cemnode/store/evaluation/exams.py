"""Read kept exams: all at once for figures, or one with its result and crops."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cache
from operator import attrgetter
from pathlib import Path

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Select, exists, func, select
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.config.evaluation import EvaluationSettings
from cemnode.evaluation.crops import KeptView
from cemnode.evaluation.exams import Exam, ExamState, Review, Shadow
from cemnode.evaluation.outcomes import KeptOutcome, Window, with_outcomes
from cemnode.evaluation.sheets.diagnoses import Diagnosis
from cemnode.store.evaluation import rows
from cemnode.store.opening import SECRET_FILE
from cemnode.store.spool import Spool
from cemnode.store.sql.conditions import UNSETTLED_UIDS
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import (
    Crop,
    ExamDetail,
    ExamRow,
    OutcomeRow,
    ReviewRow,
    ShadowRow,
)
from cemnode.store.sql.tables import Study
from cemnode.study.roles import Role

_PAGE = 200
_COLUMNS = (
    *(ExamRow.id, ExamRow.state, ExamRow.refused, ExamRow.digests, ExamRow.statistics),
    *(ExamRow.study_uid, ExamRow.patient_id, ExamRow.day, ExamRow.scanner, ExamRow.software),
    *(ExamRow.age, ExamRow.issuer, ExamRow.accession, ExamRow.version, ExamRow.kept_at),
)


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
        """The exams of these days, with their outcomes, reviews and shadows.

        One whose study is being corrected or is disputed comes as `PENDING`, without its result.
        """
        with self.database.read() as session, without_collection():
            unsettled = set(session.scalars(UNSETTLED_UIDS))
            # An outcome's exam depends on the patient's other exams, whatever their days.
            outcomes = list(numbered_outcomes(session).values())
            exams = with_outcomes(load_exams(session), outcomes, window_of(settings))
        return [
            _as_pending(exam) if exam.study_uid in unsettled else exam
            for exam in exams
            if (first or date.min) <= exam.day <= (last or date.max)
        ]

    def count(self) -> int:
        """How many exams are kept."""
        with self.database.read() as session:
            return session.execute(select(func.count(ExamRow.id))).scalar_one()

    def has(self, study_uid: str) -> bool:
        """Whether an exam of this study is kept."""
        with self.database.read() as session:
            return session.scalar(select(ExamRow.id).filter_by(study_uid=study_uid)) is not None

    def without_study(self, words: str, limit: int) -> list[Exam]:
        """The newest exams that fit a search and have outlived their study, without outcomes."""
        query = select(ExamRow.id).where(rows.exam_fits(words))
        query = query.where(~exists().where(Study.uid == ExamRow.study_uid))
        with self.database.read() as session:
            ids = session.scalars(query.order_by(ExamRow.day.desc()).limit(limit)).all()
            return load_exams(session, ExamRow.id.in_(ids))[::-1]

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


def _as_pending(exam: Exam) -> Exam:
    if exam.state in (ExamState.WITHDRAWN, ExamState.FAILED):
        return exam
    return exam._replace(
        state=ExamState.PENDING, breasts={}, bpe=None, refused=(), reviews=(), shadows={}
    )


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would take longer over many new records than they do."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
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
    return {
        number: KeptOutcome(patient_id, side, diagnoses[diagnosis], *rest)
        for number, patient_id, side, diagnosis, *rest in found
    }


def load_exams(session: Session, *conditions: ColumnElement[bool]) -> list[Exam]:
    """The exams that meet all `conditions`, without their outcomes."""
    connection = session.connection()

    def found(query: Select) -> Iterator[tuple]:
        return map(tuple, connection.execute(query.where(*conditions)).all())

    reviews: dict[int, tuple[Review, ...]] = defaultdict(tuple)
    query = select(ExamRow.id, *rows.REVIEW_COLUMNS).join(ReviewRow, rows.REVIEW_COUNTS)
    for row in found(query.order_by(ReviewRow.id)):
        reviews[row[0]] += (rows.review_of(row[1:]),)

    query = select(ExamRow.id, ShadowRow.name, *rows.scored_columns(ShadowRow)).join(ShadowRow)
    shadow_rows = found(query)
    exam_rows = found(select(*_COLUMNS, *rows.scored_columns(ExamRow)))
    models = rows.models_by_id(session)  # last, so that it has every model of those rows

    shadows: dict[int, dict[str, Shadow]] = defaultdict(dict)
    for exam_id, name, detector, classifier, bpe, *scores in shadow_rows:
        breasts = rows.breasts_of(scores)
        shadows[exam_id][name] = Shadow(models[detector], models[classifier], breasts, bpe)
    states = {state.value: state for state in ExamState}
    refusals = cache(rows.REFUSED.validate_json)
    exams = []
    for row in exam_rows:
        exam_id, state, refused, digests, statistics, uid, patient_id, day = row[:8]
        scanner, software, age, issuer, accession, version, kept_at = row[8:15]
        detector, classifier, bpe = row[15:18]
        exam = Exam(
            study_uid=uid,
            patient_id=patient_id,
            day=day,
            state=states[state],
            breasts=rows.breasts_of(row[18:]),
            bpe=bpe,
            detector=models.get(detector),
            classifier=models.get(classifier),
            scanner=scanner,
            software=software,
            age=age,
            issuer=issuer,
            accession=accession,
            version=version,
            kept_at=kept_at,
            refused=refusals(refused),
            digests=tuple(digests.split()),
            statistics=from_json(statistics),
            reviews=reviews.get(exam_id, ()),
            shadows=shadows[exam_id],
        )
        exams.append(exam)
    return sorted(exams, key=attrgetter("day", "kept_at"))
