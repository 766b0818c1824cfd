"""Delete studies, and remember just enough of them not to report them twice."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from cemnode.errors import CemnodeError
from cemnode.store.audit import Action, record
from cemnode.store.disputes import reassess
from cemnode.store.history import bury
from cemnode.store.outbox import IS_CONTESTED
from cemnode.store.spool import Spool
from cemnode.store.sql.database import Database
from cemnode.store.sql.locking import known, locked, outputs_of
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


@dataclass
class Removal:
    """A transaction that deletes rows. Every deletion of patient data goes through one."""

    session: Session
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
        """Delete a locked study. With `forget`, its rejections go too."""
        session = self.session
        before = len(self.image_files) + len(self.output_files)
        self.of_images(study, session.scalars(select(Image).filter_by(study_id=study.id)).all())
        self.of_versions(study, forget)
        if forget:
            session.execute(delete(Rejection).filter_by(study_hash=hashed(study.uid)))
        session.delete(study)
        count = len(self.image_files) + len(self.output_files) - before
        record(session, study.uid, Action.DELETED, f"the study with {count} files, by {by}")


@dataclass(frozen=True)
class Retention:
    """Deletes rows, and then their files."""

    database: Database
    received: Spool
    results: Spool

    def expire(self, age: float, including_older_releases: bool) -> int:
        """Delete a batch of finished studies that were last heard of `age` seconds ago.

        A study stays if no destination has its result, or another study disputes its images.
        """
        expired = select(Study.uid).where(Study.last_received_at < time.time() - age)
        expired = expired.where(_IS_FINISHED, ~_HAS_ONLY_COPY, ~IS_CONTESTED)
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

    def delete(self, uid: str, by: str, unfinished: bool = False, forget: bool = False) -> None:
        """Delete one study. With `forget` it is reported anew if it comes again."""
        with self.removing() as removal:
            study = known(removal.session, uid)
            finished = select(Study.id).where(Study.id == study.id, _IS_FINISHED | Study.is_stale)
            if not (unfinished or removal.session.scalar(finished)):
                raise CemnodeError("the study is not yet analysed or delivered; --force deletes it")
            removal.of_study(study, by, forget)
        self.database.erase_deleted()

    def sweep(self, age: float) -> None:
        """Delete the files of over `age` seconds that a crash left without a row."""
        for spool, column in ((self.received, Image.file), (self.results, OutputFile.file)):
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
            yield (removal := Removal(session))
        for name in removal.image_files:
            self.received.remove(name)
        for name in removal.output_files:
            self.results.remove(name)
