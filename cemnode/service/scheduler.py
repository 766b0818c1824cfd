"""Decide when a study has come to an end, which C-STORE never says."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cemnode.service.transfers import InFlight
from cemnode.store.tables import Study

POLL_SECONDS = 1  # for what other processes have received or asked for
LONGEST_OVERTIME_SECONDS = 3600  # that senders can keep a study waiting beyond its quiet period


@dataclass
class Scheduler:
    quiet_seconds: float
    waiting: Callable[[], list[Study]]
    in_flight: Callable[[], InFlight]
    is_complete: Callable[[Study], bool]
    start: Callable[[Study], bool]  # False when there is no room for more
    _incomplete: dict[str, int] = field(default_factory=dict)  # the revision last checked

    def step(self) -> float:
        studies, pause = self.waiting(), float(POLL_SECONDS)
        in_flight = self.in_flight() if studies else InFlight()
        self._incomplete = {s.uid: self._incomplete.get(s.uid, 0) for s in studies}
        for study in studies:
            if self._is_due(study, in_flight) and not self.start(study):
                break
            if (rest := study.last_received_at + self.quiet_seconds - time.time()) > 0:
                pause = min(pause, rest)
        return pause

    def _is_due(self, study: Study, in_flight: InFlight) -> bool:
        now, quiet_at = time.time(), study.last_received_at + self.quiet_seconds
        if (
            study.request
            or now > study.waiting_since + self.quiet_seconds + LONGEST_OVERTIME_SECONDS
        ):
            return True
        # Until its header is read, any object from the study's sender may be the study's.
        if now >= quiet_at and not in_flight.began_before(study.last_sender, quiet_at):
            return True
        if in_flight.carries(study.uid) or self._incomplete[study.uid] == study.revision:
            return False
        if not (is_complete := self.is_complete(study)):
            self._incomplete[study.uid] = study.revision
        return is_complete
