"""Which of a sender's presentation contexts to accept."""

import threading
from collections.abc import Iterable

from pydicom import uid
from pynetdicom import build_context, register_uid
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

from cemnode.imaging.decode import DECODABLE_SYNTAXES
from cemnode.study.roles import MAMMOGRAM_CLASSES

# Other objects are never decoded, so any syntax will do whose header can be read in place.
_HEADER_SYNTAXES = frozenset(uid.AllTransferSyntaxes) - {uid.DeflatedExplicitVRLittleEndian}
_LOSSLESS_SYNTAXES = DECODABLE_SYNTAXES - {uid.JPEG2000, uid.JPEGLSNearLossless}

MAX_PRIVATE_CLASSES = 500
_private_classes: list[uid.UID] = []
_registry_lock = threading.Lock()


def acceptable_contexts(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """Follow the sender's order, so that it need not transcode, but put lossy syntaxes last."""
    offers: dict[uid.UID, list[uid.UID]] = {}
    for context in proposed:
        if context.abstract_syntax:
            offers.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax)
    contexts = []
    for sop_class, syntaxes in offers.items():
        _register_if_private(sop_class)
        if uid_to_service_class(sop_class) not in (StorageServiceClass, VerificationServiceClass):
            continue
        allowed = DECODABLE_SYNTAXES if sop_class in MAMMOGRAM_CLASSES else _HEADER_SYNTAXES
        usable = [syntax for syntax in dict.fromkeys(syntaxes) if syntax in allowed]
        usable.sort(key=lambda s: (s not in _LOSSLESS_SYNTAXES, s == uid.ImplicitVRLittleEndian))
        # With nothing usable, the refusal then names the syntax and not the SOP class.
        contexts.append(build_context(sop_class, list(usable or [uid.ExplicitVRLittleEndian])))
    return contexts


def _register_if_private(sop_class: uid.UID) -> None:
    """Vendors store objects of their own with a study, and a refusal can fail the whole transfer.

    pynetdicom only serves classes in its process-wide registry, which never forgets, hence the cap.
    """
    if sop_class.is_private and sop_class.is_valid and len(_private_classes) < MAX_PRIVATE_CLASSES:
        with _registry_lock:
            if uid_to_service_class(sop_class) is ServiceClass:
                _private_classes.append(sop_class)
                register_uid(
                    sop_class, f"PrivateStorage{len(_private_classes)}", StorageServiceClass
                )
