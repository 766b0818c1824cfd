"""Turn the records of an evaluation into columns, and back."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import ColumnElement, String, cast, func, select
from sqlalchemy.orm import Session

from cemnode.analysis.results import Lesion, StudyResult
from cemnode.evaluation.crops import KeptView
from cemnode.evaluation.exams import Breast, Grade, KeptModel, RefusedView, Region, Review, Verdict
from cemnode.evaluation.image_statistics import exam_statistics
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import ExamDetail, ExamRow, ModelRow, ReviewRow, Scored
from cemnode.store.sql.search import fits
from cemnode.study.position import Position

PREFIXES = {"R": "right", "L": "left"}
VIEWS = TypeAdapter(tuple[KeptView, ...])
VERDICTS = TypeAdapter(tuple[Verdict, ...])
REGIONS = TypeAdapter(tuple[Region, ...])
REFUSED = TypeAdapter(tuple[RefusedView, ...])
NO_ITEMS = "[]"

REVIEW_COLUMNS = (
    ReviewRow.reader,
    ReviewRow.is_blind,
    ReviewRow.marks == ExamRow.marks,
    ReviewRow.verdicts,
    ReviewRow.missed,
    ReviewRow.version,
    ReviewRow.graded_at,
    ReviewRow.right_bpe,
    ReviewRow.right_birads,
    ReviewRow.left_bpe,
    ReviewRow.left_birads,
)
REVIEW_COUNTS = (ReviewRow.exam_id == ExamRow.id) & (ReviewRow.pictures == ExamRow.pictures)


class Source(NamedTuple):
    """The received files that a view's crops are made from, by their names in the spool."""

    label: str
    position: Position
    pixels: str  # the digest of the REC image's stored values
    recombined: str
    low_energy: str | None = None
    low_energy_uid: str | None = None


SOURCES = TypeAdapter(tuple[Source, ...])


class Summary(BaseModel):
    """What an export needs of a result. It is stored as JSON, so fields are only ever added."""

    reasons: tuple[str, ...] = ()
    views: dict[str, tuple[str, ...]] = {}  # by side, the labels of those analysed
    missing_views: tuple[str, ...] = ()
    lesions: tuple[Lesion, ...] = ()
    extents_mm: dict[str, float | None] = {}  # by side

    @classmethod
    def of(cls, result: StudyResult) -> "Summary":
        """The summary of `result`."""
        return cls(
            reasons=result.reasons,
            views={side: tuple(v.label for v in result.views_of(side)) for side in result.breasts},
            missing_views=result.missing_views,
            lesions=result.lesions,
            extents_mm={side: breast.extent_mm for side, breast in result.breasts.items()},
        )


def scored_columns(table: type[Scored]) -> list[Any]:
    """The IDs of both models, the exam's BPE, and then the columns that `breasts_of` reads."""
    names = [f"{prefix}_{name}" for prefix in PREFIXES.values() for name in Breast._fields]
    return [getattr(table, name) for name in ("detector_id", "classifier_id", "bpe", *names)]


def breasts_of(values: Sequence[Any]) -> dict[str, Breast]:
    """The assessed breasts in the values of the right and then the left columns."""
    breasts = {}
    if values[0] is not None:
        breasts["R"] = Breast._make(values[:4])
    if values[4] is not None:
        breasts["L"] = Breast._make(values[4:])
    return breasts


def set_scores(row: Scored, result: StudyResult | None) -> None:
    """Fill the row's columns for each breast, or without a `result` empty them."""
    breasts = Breast.all_of(result) if result else {}
    row.bpe = result.bpe.grade if result and result.bpe else None
    for side, prefix in PREFIXES.items():
        for name in Breast._fields:
            setattr(row, f"{prefix}_{name}", getattr(breasts.get(side), name, None))


def set_views(exam: ExamRow, detail: ExamDetail, views: Sequence[KeptView]) -> None:
    """Record which crops the exam has now. No more are due, and its shadows are."""
    detail.views = VIEWS.dump_json(tuple(views)).decode()
    exam.digests = " ".join(view.digest for view in views)
    exam.statistics = json.dumps(exam_statistics(view.statistics for view in views))
    exam.crops_due_at = None
    exam.shadows_due = bool(views)


def review_of(values: Sequence[Any]) -> Review:
    """The review in the values of `REVIEW_COLUMNS`."""
    reader, is_blind, is_finished, verdicts, missed, version, graded_at, *graded = values
    grades = {}
    if graded[0] is not None:
        grades["R"] = Grade(graded[0], graded[1])
    if graded[2] is not None:
        grades["L"] = Grade(graded[2], graded[3])
    return Review(
        reader,
        grades,
        is_blind,
        bool(is_finished),
        () if verdicts == NO_ITEMS else VERDICTS.validate_json(verdicts),
        () if missed == NO_ITEMS else REGIONS.validate_json(missed),
        version,
        graded_at,
    )


def model_id(database: Database, session: Session, model: KeptModel) -> int:
    """The ID of the model's row, which is added if it is new."""
    known = select(ModelRow.id).filter_by(digest=model.digest)
    if (found := session.scalar(known)) is not None:
        return found
    values = model._asdict() | {"trained_on": trained_on_text(model)}
    session.execute(database.insert(ModelRow).values(values).on_conflict_do_nothing())
    return session.execute(known).scalar_one()


def trained_on_text(model: KeptModel) -> str | None:
    """The model's `trained_on` as its row holds it."""
    return None if model.trained_on is None else "\n".join(sorted(model.trained_on))


def models_by_id(session: Session) -> dict[int | None, KeptModel]:
    """Every bundle that has scored an exam."""
    return {
        row.id: KeptModel(
            row.digest,
            row.name,
            row.version,
            row.threshold,
            None if row.trained_on is None else frozenset(row.trained_on.splitlines()),
        )
        for row in session.scalars(select(ModelRow))
    }


def locked_exam(session: Session, study_uid: str) -> ExamRow | None:
    """The exam under its row lock. Whoever locks its study too must do that first."""
    return session.scalar(select(ExamRow).filter_by(study_uid=study_uid).with_for_update())


def detail_of(session: Session, exam: ExamRow) -> ExamDetail:
    """The bulk of a locked exam."""
    return session.scalars(select(ExamDetail).filter_by(exam_id=exam.id)).one()


def exam_fits(words: str) -> ColumnElement[bool]:
    """Whether each typed word is part of an exam's Patient ID or accession, or its date or UID."""
    identifiers = ExamRow.patient_id + " " + ExamRow.accession
    day = func.replace(cast(ExamRow.day, String), "-", "")
    return fits(words, partial(identifiers.icontains, autoescape=True), day, ExamRow.study_uid)
