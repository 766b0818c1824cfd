"""Delete studies, and remember just enough of them not to report them twice."""

import time
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.errors import CemnodeError
from cemnode.store.audit import Action, record
from cemnode.store.database import Database
from cemnode.store.history import history_of
from cemnode.store.spool import Spool
from cemnode.store.studies import known, locked, outputs_of
from cemnode.store.tables import (
    UNDELIVERED,
    Delivery,
    Image,
    OutputFile,
    Result,
    Study,
    Tombstone,
    Version,
    hashed,
)

BATCH = 200

_OWED = (
    select(Version.study_id).join(OutputFile).join(Delivery).where(Delivery.state.in_(UNDELIVERED))
)
_IS_FINISHED = ~Study.waiting & Study.id.not_in(_OWED)


@dataclass(frozen=True)
class Retention:
    database: Database
    received: Spool
    results: Spool

    def expire(self, age: float, including_older_releases: bool) -> int:
        """Delete a batch of finished studies that were last heard of `age` seconds ago."""
        expired = select(Study.uid).where(_IS_FINISHED, Study.last_received_at < time.time() - age)
        if not including_older_releases:
            expired = expired.filter_by(predates_retention=False)
        with self.database.read() as session:
            uids = session.scalars(expired.limit(BATCH)).all()
        for uid in uids:
            with self.database.write() as session:
                study = locked(session, uid)
                still = study and session.scalar(expired.where(Study.uid == uid))
                files = self._remove_rows(session, study, "retention") if study and still else []
            _remove(files)
        if uids:
            self.database.erase_deleted()
        return len(uids)

    def delete(self, uid: str, by: str, unfinished: bool = False, forget: bool = False) -> None:
        """With `forget`, the study counts as new if it comes again."""
        with self.database.write() as session:
            study = known(session, uid)
            finished = session.scalar(select(Study.id).where(Study.id == study.id, _IS_FINISHED))
            if not (finished or unfinished):
                raise CemnodeError("the study is not yet analysed or delivered; --force deletes it")
            files = self._remove_rows(session, study, by)
            if forget:
                session.execute(delete(Tombstone).filter_by(study_hash=hashed(uid)))
        _remove(files)
        self.database.erase_deleted()

    def sweep(self, age: float) -> None:
        """Delete files that a crash left without a row, once they are as old as any study gets."""
        for spool, column in ((self.received, Image.file), (self.results, OutputFile.file)):
            names = spool.names(older_than=age)
            while batch := set(islice(names, BATCH)):
                with self.database.read() as session:
                    batch -= set(session.scalars(select(column).where(column.in_(batch))))
                _remove([(spool, name) for name in batch])

    def _remove_rows(self, session: Session, study: Study, by: str) -> list[tuple[Spool, str]]:
        """Returns the files, which go after the commit: a row must never lack its file."""
        if (history := history_of(session, study)).version:
            session.execute(delete(Tombstone).filter_by(study_hash=hashed(study.uid)))
            session.add(Tombstone(study_hash=hashed(study.uid), history=history.model_dump_json()))
        session.execute(delete(Delivery).where(Delivery.output_id.in_(outputs_of(study))))
        outputs = delete(OutputFile).where(OutputFile.id.in_(outputs_of(study)))
        files = [
            (self.results, name) for name in session.scalars(outputs.returning(OutputFile.file))
        ]
        images = delete(Image).filter_by(study_id=study.id).returning(Image.file)
        files += [(self.received, name) for name in session.scalars(images)]
        for table in (Version, Result):
            session.execute(delete(table).filter_by(study_id=study.id))
        session.delete(study)
        record(session, study.uid, Action.DELETED, f"the study with {len(files)} files, by {by}")
        return files


def _remove(files: list[tuple[Spool, str]]) -> None:
    for spool, name in files:
        spool.remove(name)
