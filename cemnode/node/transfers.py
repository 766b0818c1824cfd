"""Which studies are still being sent."""

import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass
class _Transfer:
    latest_study: str = ""
    last_data_at: float = 0
    studies: set[str] = field(default_factory=set)


class Transfers:
    """Held in memory only: after a restart, every association has ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[Hashable, _Transfer] = {}

    def carried(self, association: Hashable, study_uid: str) -> None:
        with self._lock:
            transfer = self._open.setdefault(association, _Transfer())
            transfer.studies.add(study_uid)
            transfer.latest_study, transfer.last_data_at = study_uid, time.time()

    def data_flowed(self, association: Hashable) -> None:
        if transfer := self._open.get(association):
            transfer.last_data_at = time.time()

    def ended(self, association: Hashable) -> None:
        with self._lock:
            self._open.pop(association, None)

    def is_open(self, study_uid: str) -> bool:
        with self._lock:
            return any(study_uid in transfer.studies for transfer in self._open.values())

    def last_data_at(self, study_uid: str) -> float:
        """When bytes last came that may be the study's next image."""
        with self._lock:
            times = [t.last_data_at for t in self._open.values() if t.latest_study == study_uid]
        return max(times, default=0)
