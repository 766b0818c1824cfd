"""Who is let in, and which of their presentation contexts are accepted."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from pydicom import uid
from pynetdicom import build_context, register_uid
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

from cemnode.config.peers import Source
from cemnode.imaging.decode import DECODABLE_SYNTAXES
from cemnode.net.inbox import Peer
from cemnode.study.classification import MAMMOGRAM_CLASSES

MAX_UNKNOWN_CLASSES = 500

# The standard keeps adding to both branches, so no library's list of them is complete.
_SYNTAX_ROOT = "1.2.840.10008.1.2."
_STORAGE_ROOT = "1.2.840.10008.5.1.4.1.1."
_RETIRED_STORAGE_ELSEWHERE = {
    "1.2.840.10008.5.1.1.27",  # Stored Print
    "1.2.840.10008.5.1.1.29",  # Hardcopy Grayscale Image
    "1.2.840.10008.5.1.1.30",  # Hardcopy Color Image
    "1.2.840.10008.5.1.4.34.1",  # RT Beams Delivery Instruction (trial)
}
# In these a header cannot be read in place.
_UNREADABLE_SYNTAXES = {
    uid.DeflatedExplicitVRLittleEndian,
    "1.2.840.10008.1.2.4.95",  # JPIP Referenced Deflate
    uid.JPIPHTJ2KReferencedDeflate,
    "1.2.840.10008.1.2.6.1",  # MIME encapsulation
    "1.2.840.10008.1.2.6.2",  # XML
}
_LOSSLESS_SYNTAXES = DECODABLE_SYNTAXES - {uid.JPEG2000, uid.JPEGLSNearLossless}

_unknown_classes: list[uid.UID] = []
_registry_lock = threading.Lock()


@dataclass(frozen=True)
class AssociationRejection:
    """Why an association is refused: in words for the audit trail, and in codes for the peer."""

    reason: str
    codes: tuple[int, int, int]  # result, source and reason, as in PS3.8 table 9-21


UNKNOWN_CALLER = AssociationRejection(
    "the calling AE title is not listed under [[sources]]", (1, 1, 3)
)
WRONG_ADDRESS = AssociationRejection(
    "the calling AE title is listed for other addresses", (1, 1, 3)
)
WRONG_CALLED = AssociationRejection("the called AE title is not the node's", (1, 1, 7))
BUSY = AssociationRejection("the limit of associations is reached", (2, 3, 2))


class Admission:
    """Lets in listed sources that call the node's AE title, `limit` of them at a time."""

    def __init__(self, title: str, sources: Sequence[Source], limit: int) -> None:
        self._title = title
        self._sources = sources
        self._limit = limit
        self._lock = threading.Lock()
        self._inside: set[Peer] = set()

    def admit(self, peer: Peer) -> AssociationRejection | None:
        """Give the peer a place, or return why it gets none."""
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
        """Free the peer's place, if it has one."""
        self._inside.discard(peer)


def acceptable_contexts(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """The contexts to support for one request: verification, and storage of a study's objects.

    Syntaxes keep the sender's order, so that it need not transcode, but lossy ones come last.
    """
    offers: dict[uid.UID, list[uid.UID]] = {}
    for context in proposed:
        if context.abstract_syntax:
            offers.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax)
    contexts = []
    for sop_class, syntaxes in offers.items():
        _register_if_storage(sop_class)
        if uid_to_service_class(sop_class) not in (StorageServiceClass, VerificationServiceClass):
            continue
        usable = [syntax for syntax in dict.fromkeys(syntaxes) if _is_usable(syntax, sop_class)]
        usable.sort(key=lambda s: (s not in _LOSSLESS_SYNTAXES, s == uid.ImplicitVRLittleEndian))
        # With nothing usable, the refusal then names the syntax and not the SOP class.
        contexts.append(build_context(sop_class, list(usable or [uid.ExplicitVRLittleEndian])))
    return contexts


def _is_usable(syntax: uid.UID, sop_class: uid.UID) -> bool:
    """Only mammograms are decoded; of other objects just the header is read."""
    if syntax in DECODABLE_SYNTAXES:
        return True
    if sop_class in MAMMOGRAM_CLASSES:
        return False
    return syntax.startswith(_SYNTAX_ROOT) and syntax not in _UNREADABLE_SYNTAXES


def _register_if_storage(sop_class: uid.UID) -> None:
    """A study may hold private, retired or new classes, and a refusal can fail its whole transfer.

    pynetdicom only serves classes in its process-wide registry, which never forgets, hence the cap
    on those that are not in the standard's dictionary.
    """
    is_storage = sop_class.startswith(_STORAGE_ROOT) or sop_class in _RETIRED_STORAGE_ELSEWHERE
    if not (sop_class.is_valid and (is_storage or sop_class.is_private)):
        return
    with _registry_lock:
        if uid_to_service_class(sop_class) is not ServiceClass:
            return
        if not sop_class.type:
            if len(_unknown_classes) >= MAX_UNKNOWN_CLASSES:
                return
            _unknown_classes.append(sop_class)
        register_uid(sop_class, "Storage_" + sop_class.replace(".", "_"), StorageServiceClass)
