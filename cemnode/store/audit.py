"""The audit trail: what was received, sent and deleted, who saw what, and who was turned away."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.store.sql.database import Database
from cemnode.store.sql.tables import Event, Refusal, hashed

MAX_REFUSALS = 200  # strangers choose what is counted here
REPEAT_SECONDS = 600  # within which the same access is one line
_PAGE = 1000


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
    ACCOUNT = "account"
    SIGNED_IN = "signed in"
    SIGNED_OUT = "signed out"
    DENIED = "denied"
    SHOWN = "shown"
    RESULT_SHOWN = "result shown"
    REVIEWED = "reviewed"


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

    def access(self, study_uids: Iterable[str], action: Action, user: str, detail: str) -> None:
        """Record what a user saw or tried, unless the same line is under `REPEAT_SECONDS` old.

        An empty UID stands for no study.
        """
        hashes = sorted({uid and hashed(uid) for uid in study_uids})
        line = {"action": action, "user_name": user, "detail": detail}
        now = time.time()
        recent = select(Event.study_hash).filter_by(**line).where(Event.at > now - REPEAT_SECONDS)
        due = set(hashes)
        with self.database.read() as session:
            for start in range(0, len(hashes), _PAGE):
                page = hashes[start : start + _PAGE]
                due -= set(session.scalars(recent.where(Event.study_hash.in_(page))))
        if due:
            with self.database.write() as session:
                session.add_all(Event(at=now, study_hash=h, object_hash="", **line) for h in due)

    def has(self, study_uid: str, action: Action, user: str) -> bool:
        """Whether `access` has ever recorded this."""
        line = {"study_hash": hashed(study_uid), "action": action, "user_name": user}
        with self.database.read() as session:
            return session.scalar(select(Event.id).filter_by(**line).limit(1)) is not None

    def events(self, study_uid: str | None = None) -> Iterator[Event]:
        """Oldest first, a page at a time, so that a slow reader holds no transaction."""
        query = select(Event).order_by(Event.id).limit(_PAGE)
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
