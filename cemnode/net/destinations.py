"""A destination is reached by DICOM or by DICOMweb, behind one interface."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from cemnode.config.peers import Destination
from cemnode.errors import DeliveryError
from cemnode.net.scu import DicomSender, Send
from cemnode.reports.kinds import SOP_CLASSES

_USUAL_FIX = "check its address, that it runs, and any firewall between"
_FIXES = {
    "not trusted": "name the certificate of its authority, or its server_name, under tls",
    "TLS": "check that it speaks TLS on this port, and whether it wants a client certificate",
    "Calling AE": "have it accept the AE title {own_title}",
    "Called AE": "correct its ae_title",
    "rejected": "check its ae_title, and that it accepts the AE title {own_title}",
    "no DICOM answer": "check that this is its DICOM port, and whether it wants TLS",
    "HTTP 401": "check user and password, or token",
    "HTTP 403": "check that these credentials may store",
    "HTTP": "check that url is the root of its DICOMweb service",
}


class Sender(Protocol):
    """Failures are `Unreachable`, or a plain `DeliveryError` when they concern one object."""

    def connect(self, sop_classes: Collection[str]) -> AbstractContextManager[Send]: ...

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]: ...

    def interrupt(self) -> None: ...


def sender_for(own_title: str, to: Destination) -> Sender:
    if to.url:
        from cemnode.net.stow import WebSender  # most nodes need no HTTP client

        return WebSender(to)
    return DicomSender(own_title, to)


def examine(own_title: str, to: Destination) -> str:
    """Echo a destination. Says what is wrong and how to fix it, or nothing."""
    try:
        refused = sender_for(own_title, to).refused_classes({SOP_CLASSES[k] for k in to.outputs})
    except DeliveryError as error:
        fix = next((fix for sign, fix in _FIXES.items() if sign in str(error)), _USUAL_FIX)
        return f"{error}; {fix.format(own_title=own_title)}"
    kinds = " and ".join(kind for kind in to.outputs if SOP_CLASSES[kind] in refused)
    return kinds and f"it refuses {kinds}; enable that SOP class there, or take it out of outputs"
