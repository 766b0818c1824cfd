"""The tables of an evaluation. Any change here needs a migration. They hold no patient's name."""

from datetime import date

from sqlalchemy import ForeignKey, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from cemnode.store.sql.tables import Numbered, Spooled


class ModelRow(Numbered):
    """A `KeptModel`."""

    __tablename__ = "models"

    digest: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    version: Mapped[str]
    threshold: Mapped[float | None]
    trained_on: Mapped[str | None] = mapped_column(Text)


class Scored(Numbered):
    """A table with a `Breast` for each side, whose columns are null if it was not assessed."""

    __abstract__ = True

    detector_id: Mapped[int | None] = mapped_column(ForeignKey("models.id"))
    classifier_id: Mapped[int | None] = mapped_column(ForeignKey("models.id"))
    bpe: Mapped[int | None]
    right_score: Mapped[float | None]
    right_marks: Mapped[int | None]
    right_bpe: Mapped[int | None]
    right_mean_bpe: Mapped[float | None]
    left_score: Mapped[float | None]
    left_marks: Mapped[int | None]
    left_bpe: Mapped[int | None]
    left_mean_bpe: Mapped[float | None]


class ExamRow(Scored):
    """All that figures and exports need of an exam. It outlives its `Study`."""

    __tablename__ = "exams"

    study_uid: Mapped[str] = mapped_column(unique=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    issuer: Mapped[str]
    accession: Mapped[str]
    day: Mapped[date] = mapped_column(index=True)
    age: Mapped[int | None]
    scanner: Mapped[str]
    scanner_model: Mapped[str]  # `scanner` without what names the very device
    software: Mapped[str]
    state: Mapped[str]
    withdrawal: Mapped[str | None]  # its `WithdrawalCause`, if it is withdrawn
    version: Mapped[int]
    kept_at: Mapped[float] = mapped_column(index=True)
    # Whether the DICOM files that its result came from are still in the spool.
    has_files: Mapped[bool] = mapped_column(default=True)
    # Since when its crops have been due. Until they are made, retention spares its files.
    crops_due_at: Mapped[float | None] = mapped_column(index=True)
    shadows_due: Mapped[bool] = mapped_column(default=False, index=True)
    pictures: Mapped[str]  # a hash of its analysed images and their positions; empty without any
    marks: Mapped[str]  # a hash of `pictures` and the lesions on them
    refused: Mapped[str] = mapped_column(default="[]")  # JSON: its `RefusedView`s
    digests: Mapped[str] = mapped_column(default="")  # of its crops, with spaces between
    statistics: Mapped[str] = mapped_column(Text, default="{}")  # JSON: of its crops together
    summary: Mapped[str] = mapped_column(Text, default="{}")  # a `Summary`


class ExamDetail(Numbered):
    """The bulk of an exam; apart, so that figures read small rows."""

    __tablename__ = "exam_details"

    exam_id: Mapped[int] = mapped_column(ForeignKey("exams.id"), unique=True)
    inputs: Mapped[str] = mapped_column(Text, default="{}")  # `Inputs`
    sources: Mapped[str] = mapped_column(Text, default="[]")  # JSON: its `Source`s
    views: Mapped[str] = mapped_column(Text, default="[]")  # JSON: its `KeptView`s
    result: Mapped[str] = mapped_column(Text, default="")  # a `StudyResult`, unless withdrawn


class Crop(Spooled):
    """One picture of a `KeptView`."""

    __tablename__ = "crops"

    exam_id: Mapped[int] = mapped_column(ForeignKey("exams.id"), index=True)
    label: Mapped[str]
    role: Mapped[str]
    image_hash: Mapped[str] = mapped_column(index=True)  # of the UID of the image it was cut from


class ReviewRow(Numbered):
    """A `Review`. It counts only while its `pictures` are the exam's."""

    __tablename__ = "reviews"
    __table_args__ = (UniqueConstraint("exam_id", "reader", "pictures"),)

    exam_id: Mapped[int] = mapped_column(ForeignKey("exams.id"))
    reader: Mapped[str] = mapped_column(index=True)
    pictures: Mapped[str]
    version: Mapped[int]
    is_blind: Mapped[bool]
    graded_at: Mapped[float]
    right_bpe: Mapped[int | None]
    right_birads: Mapped[str | None]
    left_bpe: Mapped[int | None]
    left_birads: Mapped[str | None]
    marks: Mapped[str | None]  # the exam's when the reader judged its lesions
    finished_at: Mapped[float | None]
    verdicts: Mapped[str] = mapped_column(Text)  # JSON
    missed: Mapped[str] = mapped_column(Text)  # JSON


class ShadowRow(Scored):
    """A `Shadow`."""

    __tablename__ = "shadow_results"
    __table_args__ = (UniqueConstraint("exam_id", "name"),)

    exam_id: Mapped[int] = mapped_column(ForeignKey("exams.id"))
    name: Mapped[str]
    result: Mapped[str] = mapped_column(Text)  # a `StudyResult`


class OutcomeRow(Numbered):
    """A `KeptOutcome`. It is matched to an exam each time it is read."""

    __tablename__ = "outcomes"

    patient_key: Mapped[str] = mapped_column(index=True)  # the `loose_id` of `patient_id`
    patient_id: Mapped[str]
    side: Mapped[str]
    diagnosis: Mapped[str]
    day: Mapped[date | None]
    is_follow_up: Mapped[bool]
    study_uid: Mapped[str]
    accession: Mapped[str]
    study_date: Mapped[date | None]
    is_verbatim: Mapped[bool]
    may_be_study_date: Mapped[bool]
    imported_at: Mapped[float]


class Silence(Numbered):
    """A study that was fetched for the evaluation alone, and for which no result is issued."""

    __tablename__ = "silences"

    study_hash: Mapped[str] = mapped_column(unique=True)


class KeepDays(Numbered):
    """The last `keep_days` that was configured. It holds on if `[evaluation]` is removed."""

    __tablename__ = "keep_days"

    days: Mapped[float]
