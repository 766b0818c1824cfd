"""Which studies are still being sent, to this process and to its peers; and that it is alive."""

import json
import threading
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from cemnode.store.leases import Leases
from cemnode.store.sql.tables import hashed

BEAT_SECONDS = 1


@dataclass(frozen=True)
class InFlight:
    """What is on its way in at one moment."""

    studies: frozenset[str] = frozenset()  # hashed; an association that carried them is open
    uploads: tuple[tuple[str, float], ...] = ()  # the sender and start of each unfinished object

    def carries(self, study_uid: str) -> bool:
        """Whether an association that carried this study is still open."""
        return hashed(study_uid) in self.studies

    def began_before(self, sender: str, moment: float) -> bool:
        """Whether `sender` is still sending an object that it began before `moment`."""
        return any(title == sender and began < moment for title, began in self.uploads)

    def as_notice(self) -> str:
        """As text for the other processes."""
        return json.dumps([sorted(self.studies), self.uploads])

    def with_notices(self, notices: Iterable[str]) -> "InFlight":
        """Together with what other processes have posted."""
        studies = set(self.studies)
        uploads = list(self.uploads)
        for their_studies, their_uploads in map(json.loads, notices):
            studies.update(their_studies)
            uploads += their_uploads
        return InFlight(frozenset(studies), tuple(uploads))


class Transfers:
    """This process's own. They are held in memory only: a restart ends every association."""

    MAX_REMEMBERED = 100  # studies of one association; a router's may never end

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._studies: dict[Hashable, list[str]] = {}
        self._uploads: dict[Hashable, tuple[str, float]] = {}

    def upload_began(self, upload: Hashable, sender: str) -> None:
        """Note that `sender` has begun an object."""
        with self._lock:
            self._uploads[upload] = sender, time.time()

    def upload_ended(self, upload: Hashable) -> None:
        """Note that the object is finished or given up."""
        with self._lock:
            self._uploads.pop(upload, None)

    def carried(self, association: Hashable, study_uid: str) -> bool:
        """Note that the association carried this study. Returns True the first time."""
        with self._lock:
            studies = self._studies.setdefault(association, [])
            if is_new := hashed(study_uid) not in studies:
                studies[:] = [*studies, hashed(study_uid)][-self.MAX_REMEMBERED :]
            return is_new

    def ended(self, association: Hashable) -> bool:
        """Note that the association has ended. Returns True if it had carried a study."""
        with self._lock:
            return bool(self._studies.pop(association, None))

    def now(self) -> InFlight:
        """What is on its way to this process."""
        with self._lock:
            studies = frozenset(study for each in self._studies.values() for study in each)
            return InFlight(studies, tuple(self._uploads.values()))


@dataclass
class Presence:
    """Keeps this process's leases alive, and tells its peers what it is receiving."""

    leases: Leases
    transfers: Transfers = field(default_factory=Transfers)
    _posted: InFlight = field(default_factory=InFlight)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def step(self) -> float:
        """One heartbeat. Returns the seconds until the next."""
        self.leases.renew()
        self.announce()
        return BEAT_SECONDS

    def announce(self) -> None:
        """Post what this process is receiving, unless that is nothing, as it was before."""
        if not self._lock.acquire(timeout=BEAT_SECONDS):  # the database hangs; a beat follows
            return
        try:  # under the lock, so that an older notice cannot overtake a newer one
            now = self.transfers.now()
            if now != InFlight() or now != self._posted:
                self.leases.post(now.as_notice())
                self._posted = now
        finally:
            self._lock.release()

    def everywhere(self) -> InFlight:
        """What is on its way to any process of the node."""
        return self.transfers.now().with_notices(self.leases.notices())
