"""The index of what was received."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from cemnode.analysis.results import Status
from cemnode.errors import CemnodeError, OutOfResources
from cemnode.store.audit import Action, record
from cemnode.store.database import Database
from cemnode.store.spool import Spool
from cemnode.store.studies import known, locked, reopen
from cemnode.store.tables import Image, OutputFile, Request, Study, Version
from cemnode.study.header import Header


@dataclass(frozen=True)
class Arrival:
    header: Header
    file: str
    sender: str
    address: str

    @property
    def label(self) -> str:
        return (
            f"{self.header.role} {self.header.position}" if self.header.is_cem else "other object"
        )

    def __str__(self) -> str:
        return f"{self.label} from {self.sender} at {self.address}"


@dataclass(frozen=True)
class Images:
    database: Database
    spool: Spool

    def add(
        self, arrival: Arrival, copies: Sequence[Image], held_for: str | None, limit: int
    ) -> bool:
        """False if a copy has come since `copies` were listed, which must be compared first."""
        header = arrival.header
        with self.database.write() as session:
            study = self._locked_or_new(session, header)
            present = session.scalars(select(Image.id).filter_by(uid=header.uid))
            if not set(present) <= {copy.id for copy in copies}:
                return False
            count = select(func.count()).select_from(Image).filter_by(study_id=study.id)
            if session.execute(count).scalar_one() >= limit:
                raise OutOfResources(f"the study has reached the limit of {limit} objects")
            reopen(study)
            study.last_received_at, study.last_sender = time.time(), arrival.sender
            row = Image(study_id=study.id, uid=header.uid, file=arrival.file, held_for=held_for)
            row.sender, row.received_at = arrival.sender, study.last_received_at
            row.label = arrival.label
            session.add(row)
            record(session, study.uid, Action.RECEIVED, str(arrival), header.uid)
            if held_for:
                record(session, study.uid, Action.HELD, held_for, header.uid)
            return True

    def add_again(self, arrival: Arrival) -> None:
        """An exact resend. It keeps a waiting study waiting, and gives a failure another try."""
        header = arrival.header
        with self.database.write() as session:
            study = locked(session, header.study_uid)
            if study and header.is_cem and study.status in (Status.FAILED, Status.PARTIAL):
                reopen(study)
            if study and study.waiting:
                study.last_received_at = time.time()
            record(session, header.study_uid, Action.RECEIVED_AGAIN, str(arrival), header.uid)

    def copies_of(self, uid: str) -> list[Image]:
        with self.database.read() as session:
            return list(session.scalars(select(Image).filter_by(uid=uid).order_by(Image.id)))

    def of(self, study: Study) -> list[Image]:
        with self.database.read() as session:
            query = select(Image).filter_by(study_id=study.id).order_by(Image.id)
            return list(session.scalars(query))

    def is_own_output(self, study_uid: str, uid: str) -> bool:
        query = select(OutputFile.id).filter_by(sop_instance_uid=uid).join(Version).join(Study)
        with self.database.read() as session:
            return session.scalar(query.where(Study.uid == study_uid)) is not None

    def forget_lost(self, rows: Sequence[Image]) -> None:
        """Their files are gone, and their image is coming once more."""
        with self.database.write() as session:
            session.execute(delete(Image).where(Image.id.in_([row.id for row in rows])))

    def resolve(self, study_uid: str, keep_later: bool, by: str) -> None:
        """Of the copies that contradict each other, keep the earlier or the last that came."""
        with self.database.write() as session:
            study = known(session, study_uid)
            query = select(Image).filter_by(study_id=study.id).order_by(Image.id)
            rows = session.scalars(query).all()
            if not (last := {row.uid: row for row in rows if row.held_for}):
                raise CemnodeError("no image of this study is held")
            losers = [row for row in rows if row.held_for]
            if keep_later:
                losers = [row for row in rows if last.get(row.uid, row) is not row]
                for row in last.values():
                    row.held_for = None
            for row in losers:
                session.delete(row)
                record(session, study.uid, Action.DELETED, f"a conflicting copy, by {by}", row.uid)
            kept = "later" if keep_later else "earlier"
            record(session, study.uid, Action.REQUESTED, f"keep the {kept} copies, by {by}")
            reopen(study, Request.AGAIN)
        for row in losers:
            self.spool.remove(row.file)

    def _locked_or_new(self, session: Session, header: Header) -> Study:
        new = {"uid": header.study_uid, "waiting": False, "revision": 0, "last_received_at": 0}
        listing = asdict(header.listing)
        listing["search_text"] = " ".join(listing.values()).casefold()  # SQLite folds ASCII only
        while not (study := locked(session, header.study_uid)):
            insert = self.database.insert(Study).values(**new, **listing)
            session.execute(insert.on_conflict_do_nothing())
        return study
