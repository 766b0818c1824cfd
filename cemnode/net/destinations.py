"""Pick a destination's sender, and tell an operator what is wrong with a destination."""

from cemnode.config.peers import Destination
from cemnode.errors import DeliveryError
from cemnode.net.delivery import DestinationFault, Fault, Sender
from cemnode.net.scu import DicomSender
from cemnode.reports.kinds import OVERLAYS, REJECTION_NOTE_CLASS, SOP_CLASSES, OutputKind

_FIXES = {
    Fault.NO_CONNECTION: "check its address, that it runs, and any firewall between",
    Fault.UNTRUSTED_CERTIFICATE: (
        "name the certificate of its authority, or its server_name, under tls"
    ),
    Fault.TLS_HANDSHAKE: (
        "check that it speaks TLS on this port, and whether it wants a client certificate"
    ),
    Fault.CALLING_TITLE: "have it accept the AE title {own_title}",
    Fault.CALLED_TITLE: "correct its ae_title",
    Fault.REJECTED: "check its ae_title, and that it accepts the AE title {own_title}",
    Fault.NOT_DICOM: "check that this is its DICOM port, and whether it wants TLS",
    Fault.UNAUTHORIZED: "check user and password, or token",
    Fault.FORBIDDEN: "check that these credentials may store",
    Fault.NOT_DICOMWEB: "check that url is the root of its DICOMweb service",
    Fault.BUSY: "it is busy or out of service, so try again later",
}


def sender_for(own_title: str, to: Destination) -> Sender:
    """A sender by STOW-RS if the destination has a URL, and otherwise by C-STORE."""
    if to.url:
        from cemnode.net.stow import WebSender  # most nodes need no HTTP client

        return WebSender(to)
    return DicomSender(own_title, to)


def examine(own_title: str, to: Destination) -> str:
    """Echo a destination. Returns what is wrong and how to fix it, or an empty string."""
    classes: dict[str, str] = {kind: SOP_CLASSES[kind] for kind in to.outputs}
    if set(to.outputs) <= OVERLAYS:  # an overlay cannot withdraw another
        classes["the captures that withdraw results"] = SOP_CLASSES[OutputKind.HEATMAP]
    if to.rejection_notes:
        classes["rejection_notes"] = REJECTION_NOTE_CLASS
    try:
        refused = sender_for(own_title, to).refused_classes(set(classes.values()))
    except DeliveryError as error:
        fault = error.fault if isinstance(error, DestinationFault) else Fault.NO_CONNECTION
        return f"{error}; {_FIXES[fault].format(own_title=own_title)}"
    if not refused:
        return ""
    kinds = " and ".join(kind for kind, sop_class in classes.items() if sop_class in refused)
    return f"it refuses {kinds}; enable that SOP class there, or stop sending it there"
