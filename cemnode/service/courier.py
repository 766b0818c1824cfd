"""Carry the outbox to one destination. Each has its own, so a dead one delays no other."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass

from cemnode.config.peers import Destination
from cemnode.errors import ConnectionLost, DeliveryError, Unreachable
from cemnode.net.delivery import Send, Sender
from cemnode.service.metrics import Failure, Metrics, Stage
from cemnode.service.scheduler import POLL_SECONDS
from cemnode.store.data_folder import Store
from cemnode.store.outbox import Outbox
from cemnode.store.sql.tables import Delivery

SECONDS_BETWEEN_COMMITS = 0.2
DAMAGED = "its file is damaged; resend the study to have it built anew"

log = logging.getLogger(__name__)


@dataclass
class Courier:
    """Sends what is due, and gives an object up after failing for `patience_seconds`."""

    to: Destination
    sender: Sender
    patience_seconds: float
    data: Store
    metrics: Metrics
    _is_stopping: bool = False

    def step(self) -> float:
        """Send one batch. Returns the seconds until the next look."""
        name = self.to.name
        if (seconds := self.data.outbox.seconds_until_due(name)) != 0:
            return min(seconds or POLL_SECONDS, POLL_SECONDS)
        with self.data.leases.taking(f"destination {name}") as taken:
            if taken and (due := self.data.outbox.due(name)):
                with self.metrics.timing(Stage.DELIVER):
                    self._deliver(due)
        return 0 if taken else POLL_SECONDS

    def interrupt(self) -> None:
        """Break off, without counting that as a failure."""
        self._is_stopping = True
        self.sender.interrupt()

    def _deliver(self, due: list[Delivery]) -> None:
        causes: set[str] = set()
        try:
            with (
                self.sender.connect({delivery.output.sop_class_uid for delivery in due}) as send,
                closing(_Receipts(self.data.outbox, self.to.name)) as receipts,
            ):
                for delivery in due:
                    try:
                        self._send(delivery, send, receipts)
                    except Unreachable:
                        raise
                    except DeliveryError as error:
                        causes.add(self._postpone(str(error), self.patience_seconds, delivery))
                        if isinstance(error, ConnectionLost):
                            break
        except Unreachable as error:
            causes.add(self._postpone(str(error), self.patience_seconds))
        if causes and not self._is_stopping:
            said = "; ".join(sorted(causes))
            log.warning("delivery to %s will be retried: %s", self.to.name, said)

    def _send(self, delivery: Delivery, send: Send, receipts: "_Receipts") -> None:
        outbox = self.data.outbox
        output = delivery.output
        if self._is_stopping:
            return
        if not outbox.spool.is_intact(output.stored):
            self._postpone(DAMAGED, patience=0, only=delivery)
            return
        # A withdrawal needs to know of one object per version, and a rejection note of each.
        must_claim = self.to.rejection_notes or output.version_id not in receipts.versions
        # Asked last of all, since a correction may have come after the batch was read.
        if not (outbox.claim(delivery) if must_claim else outbox.may_go(delivery)):
            return
        try:
            send(outbox.spool.path(output.file), output.sop_class_uid)
        except DeliveryError as error:
            # Unlike a C-STORE status, an HTTP error does not prove that nothing was stored.
            is_refused = not (self.to.url or isinstance(error, ConnectionLost))
            if must_claim and (is_refused or isinstance(error, Unreachable)):
                outbox.unclaim(delivery)
            raise
        receipts.add(delivery)

    def _postpone(self, cause: str, patience: float, only: Delivery | None = None) -> str:
        if not self._is_stopping:
            self.metrics.failure(Failure.DELIVERY_ATTEMPT)
            if count := self.data.outbox.postpone(self.to.name, cause, patience, only):
                log.error("gave up on results of %d studies for %s: %s", count, self.to.name, cause)
        return cause


class _Receipts:
    """Quick deliveries share a commit. A crash before it repeats them, unchanged."""

    def __init__(self, outbox: Outbox, destination: str) -> None:
        self.versions: set[int] = set()  # of which an object was acknowledged
        self._outbox = outbox
        self._destination = destination
        self._count = 0
        self._unrecorded: list[Delivery] = []
        self._recorded_at = time.monotonic()

    def add(self, delivery: Delivery) -> None:
        self.versions.add(delivery.output.version_id)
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
        self._unrecorded = []
        self._recorded_at = time.monotonic()
