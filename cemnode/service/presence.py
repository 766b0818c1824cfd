"""Keep this process's leases alive, and tell its peers what it is receiving."""

import threading
from dataclasses import dataclass, field

from cemnode.service.transfers import InFlight, Transfers
from cemnode.store.leases import Leases

BEAT_SECONDS = 1


@dataclass
class Presence:
    leases: Leases
    transfers: Transfers = field(default_factory=Transfers)
    _posted: InFlight = field(default_factory=InFlight)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def step(self) -> float:
        self.leases.renew()
        self.announce()
        return BEAT_SECONDS

    def announce(self) -> None:
        with self._lock:  # an older notice must not overtake a newer one
            now = self.transfers.now()
            if now != InFlight() or now != self._posted:
                self.leases.post(now.as_notice())
                self._posted = now

    def everywhere(self) -> InFlight:
        return self.transfers.now().with_notices(self.leases.notices())
