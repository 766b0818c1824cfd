"""What still has to reach each destination."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, case, func, or_, select, update
from sqlalchemy.orm import Session

from cemnode.config import Config
from cemnode.store.audit import Action, record
from cemnode.store.outbox.resending import requeue
from cemnode.store.spool import Spool
from cemnode.store.sql.conditions import MAY_GO
from cemnode.store.sql.database import Database
from cemnode.store.sql.locking import known, locked
from cemnode.store.sql.tables import Delivery, DeliveryState, OutputFile, Study, Version

BATCH = 50
SHORTEST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60


@dataclass(frozen=True)
class Outbox:
    """The deliveries, and the spool of the objects that they are of."""

    database: Database
    spool: Spool

    def due(self, destination: str) -> list[Delivery]:
        """A batch to send. What has failed least comes first, so a refusal holds up no other."""
        query = select(Delivery).where(*_due(destination)).limit(BATCH)
        with self.database.read() as session:
            return list(session.scalars(query.order_by(Delivery.attempts, Delivery.id)))

    def may_go(self, delivery: Delivery) -> bool:
        """Whether nothing has stopped or cancelled it since it was read."""
        with self.database.read() as session:
            return session.scalar(select(Delivery.id).where(MAY_GO, _among([delivery]))) is not None

    def claim(self, delivery: Delivery) -> bool:
        """As `may_go`, and if so record that the object may arrive from now on.

        This is what tells a withdrawal where to go, even if no acknowledgement is ever recorded.
        """
        with self.database.write() as session:
            for uid in _study_uids(session, _among([delivery])):
                locked(session, uid)
            change = _update(MAY_GO, _among([delivery])).values(may_have_arrived=True)
            return session.scalar(change.returning(Delivery.id)) is not None

    def unclaim(self, delivery: Delivery) -> None:
        """Undo `claim`, as the destination has certainly not taken the object."""
        with self.database.write() as session:
            change = _update(_among([delivery]))
            session.execute(change.values(may_have_arrived=delivery.may_have_arrived))

    def seconds_until_due(self, destination: str) -> float | None:
        """Zero if something is due, and None if nothing may go."""
        query = select(func.min(Delivery.next_attempt_at), func.max(Delivery.next_attempt_at))
        with self.database.read() as session:
            query = query.where(MAY_GO, Delivery.destination == destination)
            first, last = session.execute(query).one()
        if first is None:
            return None
        return 0 if last > _beyond_any_pause() else max(first - time.time(), 0)

    def pending_destinations(self) -> set[str]:
        """The destinations for which something may go."""
        with self.database.read() as session:
            return set(session.scalars(select(Delivery.destination).where(MAY_GO).distinct()))

    def abandoned(self, config: Config) -> set[str]:
        """The names that results wait for, and that are no longer a destination."""
        return self.pending_destinations() - {to.name for to in config.destinations}

    def has_pending(self, study_uid: str) -> bool:
        """Whether something of this study may go."""
        with self.database.read() as session:
            return bool(_study_uids(session, MAY_GO, Study.uid == study_uid))

    def mark_sent(self, deliveries: Sequence[Delivery]) -> None:
        """Record the acknowledgements of one destination."""
        these = _among(deliveries)
        change = _update(these).values(
            state=DeliveryState.SENT,
            attempts=Delivery.attempts + 1,
            may_have_arrived=True,
            last_error=None,
            failing_since=None,
        )
        sent = _of_deliveries(Study.uid, OutputFile.kind, OutputFile.sop_instance_uid).where(these)
        with self.database.write() as session:
            session.execute(change)
            for study_uid, kind, uid in session.execute(sent.order_by(Delivery.id)).all():
                detail = f"{kind} to {deliveries[0].destination}"
                record(session, study_uid, Action.SENT, detail, uid)

    def postpone(
        self, destination: str, error: str, patience: float, only: Delivery | None = None
    ) -> int:
        """Put off one delivery or all that are due. After `patience` seconds they have failed.

        The pause is as long as the trouble has lasted, so it doubles. Returns the number of
        studies given up on.
        """
        now = time.time()
        chosen = _due(destination)
        if only:
            chosen.append(_among([only]))
        since = case((Delivery.failing_since < now, Delivery.failing_since), else_=now)
        lasted = now - since
        pause = case(
            (lasted < SHORTEST_PAUSE_SECONDS, SHORTEST_PAUSE_SECONDS),
            (lasted > LONGEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS),
            else_=lasted,
        )
        change = _update(*chosen).values(
            state=case((lasted >= patience, DeliveryState.FAILED), else_=Delivery.state),
            attempts=Delivery.attempts + 1,
            next_attempt_at=now + pause,
            failing_since=since,
            last_error=error,
        )
        with self.database.write() as session:
            given_up = _study_uids(session, *chosen, lasted >= patience)
            delayed = _study_uids(session, *chosen, Delivery.failing_since.is_(None))
            for action, uids in ((Action.DELAYED, delayed), (Action.NOT_SENT, given_up)):
                for uid in uids:
                    record(session, uid, action, f"to {destination}: {error}")
            session.execute(change)
        return len(given_up)

    def retry_now(self) -> None:
        """End every pause."""
        with self.database.write() as session:
            session.execute(_update(MAY_GO).values(next_attempt_at=time.time()))

    def resend(self, study_uid: str, config: Config, name: str, by: str) -> int:
        """Queue the version in force, and any failed withdrawal, for one destination or all.

        They take the place of what was given up, also for destinations that are gone. Returns how
        many objects were queued; 0 if some are damaged, and a new version was asked for instead.
        """
        with self.database.write() as session:
            count = requeue(session, self.spool, known(session, study_uid), config, name)
            record(session, study_uid, Action.REQUESTED, f"resend to {name or 'all'}, by {by}")
            return count


def _update(*conditions: ColumnElement[bool]) -> Any:
    return update(Delivery).where(*conditions).execution_options(synchronize_session=False)


def _among(deliveries: Sequence[Delivery]) -> ColumnElement[bool]:
    """SQLite gives the number of a deleted row to the next, so the number alone will not do."""
    files = [delivery.output.file for delivery in deliveries]
    return and_(
        Delivery.id.in_([delivery.id for delivery in deliveries]),
        Delivery.destination == deliveries[0].destination,
        Delivery.output_id.in_(
            select(OutputFile.id).where(OutputFile.file.in_(files)).correlate(None)
        ),
    )


def _due(destination: str) -> list[ColumnElement[bool]]:
    attempt_at = Delivery.next_attempt_at
    is_time = or_(attempt_at <= time.time(), attempt_at > _beyond_any_pause())
    return [MAY_GO, Delivery.destination == destination, is_time]


def _beyond_any_pause() -> float:
    """An attempt that is planned for later was planned before the clock was set back."""
    return time.time() + LONGEST_PAUSE_SECONDS + SHORTEST_PAUSE_SECONDS


def _study_uids(session: Session, *conditions: ColumnElement[bool]) -> Sequence[str]:
    return session.scalars(_of_deliveries(Study.uid).where(*conditions).distinct()).all()


def _of_deliveries(*columns: Any) -> Select:
    return select(*columns).select_from(Delivery).join(OutputFile).join(Version).join(Study)
