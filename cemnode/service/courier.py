"""Carry the outbox to one destination. Each has its own, so a dead one delays no other."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass

from cemnode.errors import ConnectionLost, DeliveryError, Unreachable
from cemnode.net.destinations import Sender
from cemnode.service.metrics import Metrics
from cemnode.service.scheduler import POLL_SECONDS
from cemnode.store.data_folder import Store
from cemnode.store.outbox import Outbox
from cemnode.store.tables import Delivery

SECONDS_BETWEEN_COMMITS = 0.2

log = logging.getLogger(__name__)


@dataclass
class Courier:
    name: str
    sender: Sender
    patience_seconds: float
    data: Store
    metrics: Metrics
    _is_stopping: bool = False

    def step(self) -> float:
        next_at = self.data.outbox.next_attempt_at(self.name)
        if next_at is None or next_at > time.time():
            return POLL_SECONDS if next_at is None else min(POLL_SECONDS, next_at - time.time())
        with self.data.leases.taking(f"destination {self.name}") as taken:
            if taken and (due := self.data.outbox.due(self.name)):
                with self.metrics.timing("deliver"):
                    self._deliver(due)
        return 0 if taken else POLL_SECONDS

    def interrupt(self) -> None:
        self._is_stopping = True
        self.sender.interrupt()

    def _deliver(self, due: list[Delivery]) -> None:
        causes: set[str] = set()
        try:
            with (
                self.sender.connect({delivery.output.sop_class_uid for delivery in due}) as send,
                closing(_Receipts(self.data.outbox, self.name)) as receipts,
            ):
                for delivery in due:
                    # Another patient's image may have come since the batch was read.
                    if self._is_stopping or not self.data.outbox.is_pending(delivery):
                        continue
                    output = delivery.output
                    try:
                        send(self.data.outbox.spool.path(output.file), output.sop_class_uid)
                    except Unreachable:
                        raise
                    except DeliveryError as error:
                        causes.add(self._postpone(error, delivery))
                        if isinstance(error, ConnectionLost):
                            break
                    else:
                        receipts.add(delivery)
        except Unreachable as error:
            causes.add(self._postpone(error))
        if causes and not self._is_stopping:
            log.warning("delivery to %s will be retried: %s", self.name, "; ".join(sorted(causes)))

    def _postpone(self, error: DeliveryError, only: Delivery | None = None) -> str:
        if not self._is_stopping:
            self.metrics.failure("delivery attempt")
            if given_up := self.data.outbox.postpone(
                self.name, str(error), self.patience_seconds, only
            ):
                log.error("gave up on results of %d studies for %s: %s", given_up, self.name, error)
        return str(error)


class _Receipts:
    """Quick deliveries share a commit. A crash before it repeats them, unchanged."""

    def __init__(self, outbox: Outbox, destination: str) -> None:
        self._outbox, self._destination, self._count = outbox, destination, 0
        self._unrecorded: list[Delivery] = []
        self._recorded_at = time.monotonic()

    def add(self, delivery: Delivery) -> None:
        self._unrecorded.append(delivery)
        self._count += 1
        if time.monotonic() - self._recorded_at > SECONDS_BETWEEN_COMMITS:
            self._record()

    def close(self) -> None:
        if self._unrecorded:
            self._record()
        if self._count:
            log.info("sent %d objects to %s", self._count, self._destination)

    def _record(self) -> None:
        self._outbox.mark_sent(self._unrecorded)
        self._unrecorded, self._recorded_at = [], time.monotonic()
