"""Who is let in."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from cemnode.config.peers import Source
from cemnode.net.inbox import Peer


@dataclass(frozen=True)
class Rejection:
    reason: str
    codes: tuple[int, int, int]  # result, source and reason, as in PS3.8 table 9-21


UNKNOWN_CALLER = Rejection("the calling AE title is not listed under [[sources]]", (1, 1, 3))
WRONG_ADDRESS = Rejection("the calling AE title is listed for other addresses", (1, 1, 3))
WRONG_CALLED = Rejection("the called AE title is not the node's", (1, 1, 7))
BUSY = Rejection("the limit of associations is reached", (2, 3, 2))


class Admission:
    def __init__(self, title: str, sources: Sequence[Source], limit: int) -> None:
        self._title, self._sources, self._limit = title, sources, limit
        self._lock = threading.Lock()
        self._inside: set[Peer] = set()

    def admit(self, peer: Peer) -> Rejection | None:
        address = ip_address(peer.address)
        address = getattr(address, "ipv4_mapped", None) or address
        if not (sources := [s for s in self._sources if s.ae_title == peer.calling]):
            return UNKNOWN_CALLER
        if not any(not s.addresses or any(address in net for net in s.addresses) for s in sources):
            return WRONG_ADDRESS
        if peer.called != self._title:
            return WRONG_CALLED
        with self._lock:
            if len(self._inside) >= self._limit:
                return BUSY
            self._inside.add(peer)
        return None

    def leave(self, peer: Peer) -> None:
        self._inside.discard(peer)
