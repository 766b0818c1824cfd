"""The audit trail: what was received, sent and deleted, and who was turned away."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.store.sql.database import Database
from cemnode.store.sql.tables import Event, Refusal, hashed

MAX_REFUSALS = 200  # strangers choose what is counted here


class Action(StrEnum):
    """What a line of the trail is about."""

    RECEIVED = "received"
    RECEIVED_AGAIN = "received again"
    HELD = "held"
    DISCARDED = "discarded"
    REFUSED = "refused"
    REQUESTED = "requested"
    ANALYSED = "analysed"
    DELAYED = "delayed"
    SENT = "sent"
    NOT_SENT = "not sent"
    DELETED = "deleted"
    ERASED = "erased"
    IMPORTED = "imported"
    EXPORTED = "exported"


def record(session: Session, study_uid: str, action: Action, detail: str, uid: str = "") -> None:
    """Add a line in the transaction that does the thing. `detail` must hold no patient data."""
    hashes = {"study_hash": study_uid and hashed(study_uid), "object_hash": uid and hashed(uid)}
    session.add(Event(at=time.time(), action=action, detail=detail, **hashes))


@dataclass(frozen=True)
class Audit:
    """Reads the trail, and writes the lines that belong to no other change."""

    database: Database

    def note(self, study_uid: str, action: Action, detail: str, uid: str = "") -> None:
        """Add a line in a transaction of its own."""
        with self.database.write() as session:
            record(session, study_uid, action, detail, uid)

    def events(self, study_uid: str | None = None) -> Iterator[Event]:
        """Oldest first, a page at a time, so that a slow reader holds no transaction."""
        query = select(Event).order_by(Event.id).limit(1000)
        last = 0
        if study_uid:
            query = query.filter_by(study_hash=hashed(study_uid))
        while True:
            with self.database.read() as session:
                page = session.scalars(query.where(Event.id > last)).all()
            if not page:
                return
            yield from page
            last = page[-1].id

    def turned_away(self, calling: str, called: str, address: str, reason: str) -> None:
        """Count a refused association. Only the latest `MAX_REFUSALS` callers are kept."""
        who = {"calling": calling, "called": called, "address": address, "reason": reason}
        with self.database.write() as session:
            refusal = session.scalar(select(Refusal).filter_by(**who).with_for_update())
            refusal = refusal or Refusal(**who, count=0)
            refusal.count += 1
            refusal.last_at = time.time()
            session.add(refusal)
            oldest = select(Refusal.id).order_by(Refusal.last_at.desc()).offset(MAX_REFUSALS)
            session.execute(delete(Refusal).where(Refusal.id.in_(oldest)))

    def refusals(self) -> list[Refusal]:
        """Who was turned away, the latest first."""
        with self.database.read() as session:
            return list(session.scalars(select(Refusal).order_by(Refusal.last_at.desc())))
