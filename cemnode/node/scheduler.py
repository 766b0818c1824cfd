"""Decide when a study has come to an end, which C-STORE never says."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cemnode.node.transfers import Transfers
from cemnode.store.studies import Studies
from cemnode.store.tables import Study


@dataclass
class Scheduler:
    studies: Studies
    transfers: Transfers
    quiet_seconds: float
    is_complete: Callable[[Study], bool]
    process: Callable[[Study], None]
    _incomplete: dict[int, int] = field(default_factory=dict)  # the revision last checked, by study

    def step(self) -> float | None:
        pauses = []
        for study in self.studies.waiting():
            heard_at = max(study.last_received_at, self.transfers.last_data_at(study.uid))
            pause = heard_at + self.quiet_seconds - time.time()
            if pause <= 0 or self._is_ready_early(study):
                self._incomplete.pop(study.id, None)
                self.process(study)
                return 0
            pauses.append(pause)
        return min(pauses, default=None)

    def _is_ready_early(self, study: Study) -> bool:
        if self.transfers.is_open(study.uid) or self._incomplete.get(study.id) == study.revision:
            return False
        self._incomplete[study.id] = study.revision
        return self.is_complete(study)
