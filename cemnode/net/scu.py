"""The C-ECHO and C-STORE user."""

import socket
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category
from pynetdicom.transport import AddressInformation, AssociationSocket

from cemnode.config.peers import Destination
from cemnode.errors import ConnectionLost, DeliveryError, Unreachable
from cemnode.net.entity import (
    CONNECT_SECONDS,
    application_entity,
    connection_of,
    hang_up,
    tcp_handlers,
)
from cemnode.net.pdu_writer import BulkMessages, PromptSocket
from cemnode.net.tls import client_context, describe

Send = Callable[[Path, str], None]  # stores a file of a SOP class, or raises `DeliveryError`
SYNTAXES = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)


class DicomSender:
    def __init__(self, own_title: str, to: Destination) -> None:
        self._own_title, self._to = own_title, to
        self._tls = (client_context(to.tls), to.tls.server_name or to.host) if to.tls else None
        self._connection: socket.socket | None = None

    @contextmanager
    def connect(self, sop_classes: Collection[str]) -> Iterator[Send]:
        with self._associated(sop_classes) as association:
            yield lambda path, sop_class: _store(association, path, UID(sop_class))

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]:
        """Echo, and ask whether it would take these."""
        with self._associated([Verification, *sop_classes]) as association:
            if Verification in (accepted := _accepted(association)):
                _check(association.send_c_echo().get("Status"))
            return set(sop_classes) - accepted

    def interrupt(self) -> None:
        hang_up(self._connection)

    @contextmanager
    def _associated(self, sop_classes: Collection[str]) -> Iterator[Association]:
        to, self._connection = self._to, None
        contexts = [build_context(sop_class, list(SYNTAXES)) for sop_class in sop_classes]
        handlers = [*tcp_handlers(), (evt.EVT_CONN_OPEN, self._opened)]
        try:
            remote = AddressInformation(to.host, to.port)
            association = application_entity(self._own_title).associate(
                remote.address,
                to.port,
                contexts,
                to.ae_title,
                bind_address=("0.0.0.0" if remote.is_ipv4 else "::", 0),  # or it asks the resolver
                tls_args=self._tls,
                evt_handlers=handlers,
            )
            if not self._connection:
                self._dial()
        except (OSError, UnicodeError) as error:
            cause = describe(error) if isinstance(error, OSError) else "not a host name"
            raise Unreachable(f"cannot reach {to.host}:{to.port}: {cause}") from error
        if association.is_rejected:
            reply = association.acceptor.primitive
            raise Unreachable(f"the association was rejected: {reply and reply.reason_str}")
        if not association.is_established and not association.rejected_contexts:
            raise Unreachable(f"no DICOM answer from {to.host}:{to.port}")
        try:
            yield association
        finally:
            association.release()

    def _opened(self, event: evt.Event) -> None:
        self._connection = connection_of(event.assoc)
        cast(AssociationSocket, event.assoc.dul.socket).__class__ = PromptSocket
        if not self._tls:
            event.assoc.dimse = BulkMessages(event.assoc)

    def _dial(self) -> None:
        """Raise why connecting fails, which pynetdicom keeps to itself."""
        with socket.create_connection((self._to.host, self._to.port), CONNECT_SECONDS) as plain:
            if self._tls:
                self._tls[0].wrap_socket(plain, server_hostname=self._tls[1]).close()


def _accepted(association: Association) -> set[str]:
    return {str(context.abstract_syntax) for context in association.accepted_contexts}


def _store(association: Association, path: Path, sop_class: UID) -> None:
    if sop_class not in _accepted(association):
        raise DeliveryError(f"it does not accept {sop_class.name}")
    if not association.is_established:
        raise ConnectionLost("the connection was lost")
    try:
        status = association.send_c_store(path).get("Status")
    except Exception as error:  # a damaged file must not block the rest
        raise DeliveryError(f"the object could not be sent ({type(error).__name__})") from error
    _check(status)


def _check(status: int | None) -> None:
    if status is None:
        raise ConnectionLost("the connection was lost before it answered")
    if code_to_category(status) not in ("Success", "Warning"):
        raise DeliveryError(f"it answered with status 0x{status:04X}")
