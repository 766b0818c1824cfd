"""Carry the outbox to one destination. Each has its own, so a dead one delays no other."""

import logging
import time
from dataclasses import dataclass

from cemnode.errors import ConnectionLost, DeliveryError, Unreachable
from cemnode.net.destinations import Sender
from cemnode.net.sender import Send
from cemnode.node.metrics import Metrics
from cemnode.node.scheduler import POLL_SECONDS
from cemnode.store.data_folder import Store
from cemnode.store.tables import Delivery

SECONDS_BETWEEN_COMMITS = 0.2  # a crash repeats what was sent since the last, unchanged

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
        sent: list[Delivery] = []
        causes: set[str] = set()
        try:
            with self.sender.connect({delivery.output.sop_class_uid for delivery in due}) as send:
                self._send_each(due, send, sent, causes)
        except Unreachable as error:
            causes.add(self._postpone(error))
        if sent:
            log.info("sent %d objects to %s", len(sent), self.name)
        if causes and not self._is_stopping:
            log.warning("delivery to %s will be retried: %s", self.name, "; ".join(sorted(causes)))

    def _send_each(
        self, due: list[Delivery], send: Send, sent: list[Delivery], causes: set[str]
    ) -> None:
        outbox, marked, marked_at = self.data.outbox, 0, time.monotonic()
        try:
            for delivery in due:
                # Another patient's image may have come since the batch was read.
                if self._is_stopping or not outbox.is_pending(delivery):
                    continue
                try:
                    send(outbox.spool.path(delivery.output.file), delivery.output.sop_class_uid)
                    sent.append(delivery)
                except Unreachable:
                    raise
                except DeliveryError as error:
                    causes.add(self._postpone(error, delivery))
                    if isinstance(error, ConnectionLost):
                        break
                if sent[marked:] and time.monotonic() - marked_at > SECONDS_BETWEEN_COMMITS:
                    outbox.mark_sent(sent[marked:])
                    marked, marked_at = len(sent), time.monotonic()
        finally:
            if sent[marked:]:
                outbox.mark_sent(sent[marked:])

    def _postpone(self, error: DeliveryError, only: Delivery | None = None) -> str:
        if not self._is_stopping:
            self.metrics.failure("delivery attempt")
            if given_up := self.data.outbox.postpone(
                self.name, str(error), self.patience_seconds, only
            ):
                log.error("gave up on results of %d studies for %s: %s", given_up, self.name, error)
        return str(error)
