"""What still has to reach each destination."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, case, delete, func, select, update
from sqlalchemy.orm import Session

from cemnode.config import Config
from cemnode.config.peers import Destination
from cemnode.errors import CemnodeError
from cemnode.store.audit import Action, record
from cemnode.store.database import Database
from cemnode.store.spool import Spool
from cemnode.store.studies import known, outputs_of
from cemnode.store.tables import Delivery, DeliveryState, OutputFile, Study, Version

BATCH = 50
SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 60

_PENDING = Delivery.state == DeliveryState.PENDING


def deliveries_for(outputs: Sequence[OutputFile], to: Collection[Destination]) -> list[Delivery]:
    return [
        Delivery(output=output, destination=destination.name)
        for destination in to
        for output in outputs
        if output.kind in destination.outputs
    ]


@dataclass(frozen=True)
class Outbox:
    database: Database
    spool: Spool

    def due(self, destination: str) -> list[Delivery]:
        """What has failed least comes first, so that a refused object holds up no other."""
        query = select(Delivery).where(*_due(destination)).limit(BATCH)
        with self.database.read() as session:
            return list(session.scalars(query.order_by(Delivery.attempts, Delivery.id)))

    def is_pending(self, delivery: Delivery) -> bool:
        query = select(Delivery.id).where(_PENDING, _among([delivery]))
        with self.database.read() as session:
            return session.scalar(query) is not None

    def next_attempt_at(self, destination: str) -> float | None:
        query = select(func.min(Delivery.next_attempt_at))
        with self.database.read() as session:
            return session.scalar(query.where(_PENDING, Delivery.destination == destination))

    def pending_destinations(self) -> set[str]:
        with self.database.read() as session:
            return set(session.scalars(select(Delivery.destination).where(_PENDING).distinct()))

    def abandoned(self, config: Config) -> set[str]:
        """The names that results wait for, and that are no longer a destination."""
        return self.pending_destinations() - {to.name for to in config.destinations}

    def has_pending(self, study_uid: str) -> bool:
        with self.database.read() as session:
            return bool(_study_uids(session, _PENDING, Study.uid == study_uid))

    def mark_sent(self, deliveries: Sequence[Delivery]) -> None:
        """Of one destination."""
        these, to = _among(deliveries), deliveries[0].destination
        change = update(Delivery).where(these).execution_options(synchronize_session=False)
        values = {"state": DeliveryState.SENT, "last_error": None, "failing_since": None}
        sent = _of_deliveries(Study.uid, OutputFile.kind, OutputFile.sop_instance_uid).where(these)
        with self.database.write() as session:
            session.execute(change.values(attempts=Delivery.attempts + 1, **values))
            for study_uid, kind, uid in session.execute(sent.order_by(Delivery.id)).all():
                record(session, study_uid, Action.SENT, f"{kind} to {to}", uid)

    def postpone(
        self, destination: str, error: str, patience: float, only: Delivery | None = None
    ) -> int:
        """Put off one delivery or all that are due. After `patience` seconds they have failed.

        The pause is as long as the trouble has lasted, so it doubles. Returns the number of
        studies given up on.
        """
        now, chosen = time.time(), _due(destination)
        if only:
            chosen.append(_among([only]))
        since = func.coalesce(Delivery.failing_since, now)
        lasted = now - since
        pause = case(
            (lasted < SHORTEST_PAUSE_SECONDS, SHORTEST_PAUSE_SECONDS),
            (lasted > LONGEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS),
            else_=lasted,
        )
        with self.database.write() as session:
            delayed = _study_uids(session, *chosen, Delivery.failing_since.is_(None))
            given_up = _study_uids(session, *chosen, lasted >= patience)
            for action, uids in ((Action.DELAYED, delayed), (Action.NOT_SENT, given_up)):
                for uid in uids:
                    record(session, uid, action, f"to {destination}: {error}")
            session.execute(
                update(Delivery)
                .where(*chosen)
                .values(
                    state=case((lasted >= patience, DeliveryState.FAILED), else_=Delivery.state),
                    attempts=Delivery.attempts + 1,
                    next_attempt_at=now + pause,
                    failing_since=since,
                    last_error=error,
                )
                .execution_options(synchronize_session=False)
            )
        return len(given_up)

    def retry_now(self) -> None:
        with self.database.write() as session:
            session.execute(update(Delivery).where(_PENDING).values(next_attempt_at=0))

    def resend(self, study_uid: str, config: Config, name: str, by: str) -> int:
        """Queue the same objects of the latest version again. Returns how many.

        They take the place of what was given up, also for destinations that are gone.
        """
        to = config.destinations_named(name)
        names = [destination.name for destination in to]
        others = [each.name for each in config.destinations if each.name not in names]
        with self.database.write() as session:
            study = known(session, study_uid)
            versions = select(Version).filter_by(study_id=study.id)
            version = session.scalar(versions.order_by(Version.number.desc()))
            if not version or not version.is_sendable:
                raise CemnodeError("this study has no result that may be sent")
            latest = [output.id for output in version.outputs]
            ours = Delivery.output_id.in_(outputs_of(study))
            gave_up = Delivery.state == DeliveryState.FAILED
            session.execute(
                delete(Delivery).where(
                    ours,
                    Delivery.destination.not_in(others),
                    gave_up | Delivery.output_id.in_(latest) & _PENDING,
                )
            )
            session.add_all(deliveries := deliveries_for(version.outputs, to))
            record(session, study.uid, Action.REQUESTED, f"resend to {', '.join(names)}, by {by}")
            return len(deliveries)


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
    return [_PENDING, Delivery.destination == destination, Delivery.next_attempt_at <= time.time()]


def _study_uids(session: Session, *conditions: ColumnElement[bool]) -> Sequence[str]:
    return session.scalars(_of_deliveries(Study.uid).where(*conditions).distinct()).all()


def _of_deliveries(*columns: Any) -> Select:
    return select(*columns).select_from(Delivery).join(OutputFile).join(Version).join(Study)
