"""Decide when a study has come to an end, which C-STORE never says."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from cemnode.service.presence import InFlight
from cemnode.store.sql.tables import Study

POLL_SECONDS = 1  # for what other processes have received or asked for
LONGEST_OVERTIME_SECONDS = 3600  # that senders can keep a study waiting beyond its quiet period
CLOCK_TOLERANCE_SECONDS = 60  # between the machines of a node


@dataclass
class Scheduler:
    """Starts each waiting study when it is complete, or has been quiet for long enough."""

    quiet_seconds: float
    waiting: Callable[[], list[Study]]
    in_flight: Callable[[], InFlight]
    may_be_ready: Callable[[Study], bool]
    start: Callable[[Study], bool]  # False when there is no room for more

    def step(self) -> float:
        """Start what is due. Returns the seconds until the next look."""
        studies = self.waiting()
        in_flight = self.in_flight() if studies else InFlight()
        pause = float(POLL_SECONDS)
        for study in studies:
            if self._is_due(study, in_flight) and not self.start(study):
                break
            if (rest := study.last_received_at + self.quiet_seconds - time.time()) > 0:
                pause = min(pause, rest)
        return pause

    def _is_due(self, study: Study, in_flight: InFlight) -> bool:
        if _cannot_wait(study, self.quiet_seconds):
            return True
        # Until its header is read, any object from the study's sender may be the study's.
        quiet_at = study.last_received_at + self.quiet_seconds
        if time.time() >= quiet_at and not in_flight.began_before(study.last_sender, quiet_at):
            return True
        if in_flight.carries(study.uid) or study.checked_revision == study.revision:
            return False
        return self.may_be_ready(study)


def has_waited_enough(study: Study, quiet_seconds: float) -> bool:
    """Whether the study is to be reported as it is, complete or not."""
    is_quiet = time.time() >= study.last_received_at + quiet_seconds
    return is_quiet or _cannot_wait(study, quiet_seconds)


def _cannot_wait(study: Study, quiet_seconds: float) -> bool:
    now = time.time()
    is_overdue = now > study.waiting_since + quiet_seconds + LONGEST_OVERTIME_SECONDS
    clock_was_set_back = study.last_received_at > now + CLOCK_TOLERANCE_SECONDS
    return bool(study.request) or is_overdue or clock_was_set_back
