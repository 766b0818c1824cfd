"""Delete studies, and remember just enough of them not to report them twice."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from cemnode.config.evaluation import EvaluationSettings
from cemnode.errors import CemnodeError, UnknownStudy
from cemnode.reports.kinds import WithdrawalCause
from cemnode.store.audit import Action, record
from cemnode.store.disputes import reassess
from cemnode.store.evaluation import outcomes
from cemnode.store.evaluation.exams import window_of
from cemnode.store.evaluation.keeping import Keeping
from cemnode.store.evaluation.rows import locked_exam
from cemnode.store.history import bury
from cemnode.store.spool import Spool
from cemnode.store.sql.conditions import IS_CONTESTED
from cemnode.store.sql.database import Database
from cemnode.store.sql.evaluation_tables import Crop, ExamRow, KeepDays, Silence
from cemnode.store.sql.locking import locked, outputs_of
from cemnode.store.sql.tables import (
    UNDELIVERED,
    Delivery,
    DeliveryState,
    Image,
    OutputFile,
    Rejection,
    Result,
    Study,
    Version,
    hashed,
)

BATCH = 200

_OWED = (
    select(Version.study_id).join(OutputFile).join(Delivery).where(Delivery.state.in_(UNDELIVERED))
)
_IS_FINISHED = ~Study.waiting & Study.id.not_in(_OWED)
_WAS_SENT = exists().where(
    OutputFile.version_id == Version.id,
    Delivery.output_id == OutputFile.id,
    Delivery.state == DeliveryState.SENT,
)
_HAS_ONLY_COPY = exists().where(
    Version.study_id == Study.id,
    Version.is_sendable,
    Version.withdrawal.is_(None),
    Version.outputs.any(),  # a result without marks has no presentation state to send
    ~_WAS_SENT,
)
_AWAITS_CROPS = exists().where(ExamRow.study_uid == Study.uid, ExamRow.crops_due_at.is_not(None))


@dataclass
class Removal:
    """A transaction that deletes rows. Every deletion of patient data goes through one."""

    session: Session
    exams: Keeping
    image_files: list[str] = field(default_factory=list)
    output_files: list[str] = field(default_factory=list)

    def of_images(self, study: Study, images: Sequence[Image]) -> None:
        """Delete some objects of a locked study."""
        self.image_files += [image.file for image in images]
        for image in images:
            self.session.delete(image)
        reassess(self.session, study, [image.uid for image in images])

    def of_versions(self, study: Study, forget: bool) -> None:
        """Delete all that was issued for a locked study. Its version number stays in memory."""
        session = self.session
        bury(session, study, forget)
        session.execute(delete(Delivery).where(Delivery.output_id.in_(outputs_of(study))))
        outputs = delete(OutputFile).where(OutputFile.id.in_(outputs_of(study)))
        self.output_files += session.scalars(outputs.returning(OutputFile.file))
        for table in (Version, Result):
            session.execute(delete(table).filter_by(study_id=study.id))

    def of_study(self, study: Study, by: str, forget: bool = False) -> None:
        """Delete a locked study, but not its exam. With `forget`, its rejections go too."""
        session = self.session
        if exam := locked_exam(session, study.uid):
            exam.has_files = False
            exam.crops_due_at = None
            if study.is_stopped and exam.pictures:  # no analysis can now show that it still holds
                self.exams.withdraw(exam, WithdrawalCause.IMAGES)
        before = len(self.image_files) + len(self.output_files)
        self.of_images(study, session.scalars(select(Image).filter_by(study_id=study.id)).all())
        self.of_versions(study, forget)
        if forget:
            session.execute(delete(Rejection).filter_by(study_hash=hashed(study.uid)))
        session.delete(study)
        count = len(self.image_files) + len(self.output_files) - before
        record(session, study.uid, Action.DELETED, f"the study with {count} files, by {by}")

    def of_exam(self, exam: ExamRow, by: str) -> None:
        """Delete a locked exam with its crops, reviews and shadow results."""
        self.exams.delete(exam)
        record(self.session, exam.study_uid, Action.DELETED, f"the kept exam, by {by}")


@dataclass(frozen=True)
class Retention:
    """Deletes rows, and then their files."""

    database: Database
    received: Spool
    results: Spool
    crops: Spool

    def expire(self, age: float, including_older_releases: bool, evaluating: bool = False) -> int:
        """Delete a batch of finished studies that were last heard of `age` seconds ago.

        A study stays if neither a destination nor the evaluation has its result, if another study
        disputes its images, or while the node is `evaluating` and has yet to make its crops.
        """
        expired = select(Study.uid).where(Study.last_received_at < time.time() - age)
        expired = expired.where(_IS_FINISHED, Study.is_kept | ~_HAS_ONLY_COPY, ~IS_CONTESTED)
        if evaluating:
            expired = expired.where(~_AWAITS_CROPS)
        if not including_older_releases:
            expired = expired.filter_by(predates_retention=False)
        with self.database.read() as session:
            uids = session.scalars(expired.limit(BATCH)).all()
        for uid in uids:
            with self.removing() as removal:
                study = locked(removal.session, uid)
                if study and removal.session.scalar(expired.where(Study.uid == uid)):
                    removal.of_study(study, "retention")
        if uids:
            self.database.erase_deleted()
        return len(uids)

    def evaluation_in_force(self, settings: EvaluationSettings | None) -> EvaluationSettings | None:
        """Remember the `keep_days` of `settings`. Without any, give those that were last set."""
        with self.database.read() as session:
            days = session.scalar(select(KeepDays.days))
        if settings and settings.keep_days != days:
            with self.database.write() as session:
                session.execute(delete(KeepDays))
                session.add(KeepDays(days=settings.keep_days))
        return settings or (EvaluationSettings(keep_days=days) if days else None)

    def expire_exams(self, settings: EvaluationSettings) -> int:
        """Delete a batch of the exams that were kept `keep_days` ago, with their outcomes."""
        expired = select(ExamRow.study_uid).where(ExamRow.kept_at < _kept_before(settings))
        with self.database.read() as session:
            uids = session.scalars(expired.order_by(ExamRow.day).limit(BATCH)).all()
        for uid in uids:
            with self.removing() as removal:
                if exam := locked_exam(removal.session, uid):
                    outcomes.delete_with_exam(removal.session, exam, window_of(settings))
                    removal.of_exam(exam, "keep_days")
        if uids:
            self.database.erase_deleted()
        return len(uids)

    def expire_outcomes(self, settings: EvaluationSettings) -> None:
        """Delete the outcomes that were imported `keep_days` ago for patients without an exam."""
        with self.database.write() as session:
            outcomes.delete_unclaimed(session, _kept_before(settings))

    def delete(self, uid: str, by: str, unfinished: bool = False, forget: bool = False) -> None:
        """Delete one study and its exam. With `forget` it is reported anew if it comes again."""
        with self.removing() as removal:
            session = removal.session
            study = locked(session, uid)
            exam = locked_exam(session, uid)
            if not (study or exam):
                raise UnknownStudy(uid)
            finished = select(Study.id).where(Study.uid == uid, _IS_FINISHED | Study.is_stale)
            if study and not (unfinished or session.scalar(finished)):
                raise CemnodeError("the study is not yet analysed or delivered; --force deletes it")
            if study:
                removal.of_study(study, by, forget)
            if exam:
                removal.of_exam(exam, by)
            if forget:
                session.execute(delete(Silence).filter_by(study_hash=hashed(uid)))
        self.database.erase_deleted()

    def sweep(self, age: float) -> None:
        """Delete the files of over `age` seconds that a crash left without a row."""
        tables = {self.received: Image.file, self.results: OutputFile.file, self.crops: Crop.file}
        for spool, column in tables.items():
            names = spool.names(older_than=age)
            while batch := set(islice(names, BATCH)):
                with self.database.read() as session:
                    batch -= set(session.scalars(select(column).where(column.in_(batch))))
                for name in batch:
                    spool.remove(name)

    @contextmanager
    def removing(self) -> Iterator[Removal]:
        """The files go after the commit, since a row must never lack its file."""
        with self.database.write() as session:
            yield (removal := Removal(session, Keeping(self.database, session)))
        for name in removal.image_files:
            self.received.remove(name)
        for name in removal.output_files:
            self.results.remove(name)
        removal.exams.remove_files(self.crops)


def _kept_before(settings: EvaluationSettings) -> float:
    return time.time() - settings.keep_days * 86_400
