"""Carry the outbox to one destination. Each has its own, so a dead one delays no other."""

import logging
import time
from dataclasses import dataclass

from cemnode.config import Destination
from cemnode.errors import DeliveryError
from cemnode.net.sender import connect
from cemnode.store.data_folder import Store
from cemnode.store.tables import Delivery

LONGEST_PAUSE_SECONDS = 300

log = logging.getLogger(__name__)


def retry_pause(earlier_attempts: int) -> float:
    return min(2 ** min(earlier_attempts, 16), LONGEST_PAUSE_SECONDS)


@dataclass(frozen=True)
class Courier:
    own_title: str
    destination: Destination
    data: Store

    def step(self) -> float | None:
        if due := self.data.outbox.due(self.destination.name, time.time()):
            self._deliver(due)
        next_at = self.data.outbox.next_attempt_at(self.destination.name)
        return None if next_at is None else max(0, next_at - time.time())

    def _deliver(self, due: list[Delivery]) -> None:
        to, errors = self.destination, {}
        classes = {delivery.output.sop_class_uid for delivery in due}
        try:
            with connect(self.own_title, to.ae_title, to.host, to.port, classes) as send:
                for delivery in due:
                    output = delivery.output
                    try:
                        send(self.data.outputs.path(output.file), output.sop_class_uid)
                    except DeliveryError as error:
                        errors[delivery] = str(error)
                    else:
                        self.data.outbox.mark_sent(delivery)
        except DeliveryError as error:
            errors = dict.fromkeys(due, str(error))

        now = time.time()
        for delivery, cause in errors.items():
            self.data.outbox.postpone(delivery, now + retry_pause(delivery.attempts), cause)
        if sent := len(due) - len(errors):
            log.info("sent %d objects to %s", sent, to.name)
        if errors:
            causes = "; ".join(sorted(set(errors.values())))
            log.warning("%d objects for %s will be retried: %s", len(errors), to.name, causes)
