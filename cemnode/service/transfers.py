"""Which studies are still being sent, to this process and to its peers."""

import json
import threading
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from cemnode.store.tables import hashed


@dataclass(frozen=True)
class InFlight:
    studies: frozenset[str] = frozenset()  # hashed; an association that carried them is open
    uploads: tuple[tuple[str, float], ...] = ()  # the sender and start of each unfinished object

    def carries(self, study_uid: str) -> bool:
        return hashed(study_uid) in self.studies

    def began_before(self, sender: str, moment: float) -> bool:
        return any(title == sender and began < moment for title, began in self.uploads)

    def as_notice(self) -> str:
        return json.dumps([sorted(self.studies), self.uploads])

    def with_notices(self, notices: Iterable[str]) -> "InFlight":
        studies, uploads = set(self.studies), list(self.uploads)
        for their_studies, their_uploads in map(json.loads, notices):
            studies.update(their_studies)
            uploads += their_uploads
        return InFlight(frozenset(studies), tuple(uploads))


class Transfers:
    """Held in memory only: after a restart, every association has ended."""

    MAX_REMEMBERED = 100  # studies of one association; a router's may never end

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._studies: dict[Hashable, list[str]] = {}
        self._uploads: dict[Hashable, tuple[str, float]] = {}

    def upload_began(self, upload: Hashable, sender: str) -> None:
        with self._lock:
            self._uploads[upload] = sender, time.time()

    def upload_ended(self, upload: Hashable) -> None:
        with self._lock:
            self._uploads.pop(upload, None)

    def carried(self, association: Hashable, study_uid: str) -> bool:
        """Whether that is news."""
        with self._lock:
            studies = self._studies.setdefault(association, [])
            if is_new := hashed(study_uid) not in studies:
                studies[:] = [*studies, hashed(study_uid)][-self.MAX_REMEMBERED :]
            return is_new

    def ended(self, association: Hashable) -> bool:
        """Whether it had carried anything."""
        with self._lock:
            return bool(self._studies.pop(association, None))

    def now(self) -> InFlight:
        with self._lock:
            studies = frozenset(study for each in self._studies.values() for study in each)
            return InFlight(studies, tuple(self._uploads.values()))
