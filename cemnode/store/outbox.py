"""What still has to reach each destination."""

from dataclasses import dataclass

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session, sessionmaker

from cemnode.store.tables import Delivery, DeliveryState

BATCH = 50

_PENDING = Delivery.state == DeliveryState.PENDING


@dataclass(frozen=True)
class Outbox:
    sessions: sessionmaker[Session]

    def due(self, destination: str, now: float) -> list[Delivery]:
        query = select(Delivery).where(
            _PENDING, Delivery.destination == destination, Delivery.next_attempt_at <= now
        )
        with self.sessions() as session:
            return list(session.scalars(query.order_by(Delivery.id).limit(BATCH)))

    def next_attempt_at(self, destination: str) -> float | None:
        query = select(func.min(Delivery.next_attempt_at))
        with self.sessions() as session:
            return session.scalar(query.where(_PENDING, Delivery.destination == destination))

    def pending_destinations(self) -> set[str]:
        with self.sessions() as session:
            return set(session.scalars(select(Delivery.destination).where(_PENDING).distinct()))

    def mark_sent(self, delivery: Delivery) -> None:
        self._attempted(delivery, state=DeliveryState.SENT, last_error=None)

    def postpone(self, delivery: Delivery, until: float, error: str) -> None:
        self._attempted(delivery, next_attempt_at=until, last_error=error)

    def retry_now(self) -> None:
        with self.sessions.begin() as session:
            session.execute(update(Delivery).where(_PENDING).values(next_attempt_at=0))

    def _attempted(self, delivery: Delivery, **values: object) -> None:
        change = update(Delivery).filter_by(id=delivery.id)
        with self.sessions.begin() as session:
            session.execute(change.values(attempts=delivery.attempts + 1, **values))
