"""The C-ECHO and C-STORE user."""

import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import A_ASSOCIATE
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category
from pynetdicom.transport import AddressInformation

from cemnode.config.peers import Destination
from cemnode.errors import ConnectionLost, DeliveryError
from cemnode.net.delivery import (
    ALREADY_STORED,
    ECHO_SECONDS,
    STALL_SECONDS,
    AnswerTimeout,
    DestinationFault,
    Fault,
    Send,
)
from cemnode.net.entity import CONNECT_SECONDS, application_entity, hang_up, tcp_handlers
from cemnode.net.internals import connection_of, prepare_requestor
from cemnode.net.tls import client_context

SYNTAXES = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)
_REJECTIONS: dict[tuple[int | None, int | None], Fault] = {  # by source and reason, PS3.8 9.3.4
    (1, 3): Fault.CALLING_TITLE,
    (1, 7): Fault.CALLED_TITLE,
    (3, 1): Fault.BUSY,
    (3, 2): Fault.BUSY,
}


class DicomSender:
    """A `Sender` by C-STORE, for one association at a time."""

    def __init__(self, own_title: str, to: Destination) -> None:
        self._own_title = own_title
        self._to = to
        self._tls = (client_context(to.tls), to.tls.server_name or to.host) if to.tls else None
        self._connection: socket.socket | None = None
        self._answer_timeout = AnswerTimeout()

    @contextmanager
    def connect(self, sop_classes: Collection[str]) -> Iterator[Send]:
        """Associate. An object of a class that was refused fails only when it is sent."""
        with self._associated(sop_classes, STALL_SECONDS) as association:
            yield partial(self._store, association)

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]:
        """Echo, and return those of the classes that the destination does not accept."""
        with self._associated([Verification, *sop_classes], ECHO_SECONDS) as association:
            if Verification in (accepted := _accepted(association)):
                _check(association.send_c_echo().get("Status"))
            return set(sop_classes) - accepted

    def interrupt(self) -> None:
        """Hang up, so that whatever waits for the destination fails at once."""
        hang_up(self._connection)

    @contextmanager
    def _associated(self, sop_classes: Collection[str], timeout: float) -> Iterator[Association]:
        to = self._to
        self._connection = None
        entity = application_entity(self._own_title)
        entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = timeout
        try:
            remote = AddressInformation(to.host, to.port)
            association = entity.associate(
                remote.address,
                to.port,
                [build_context(sop_class, list(SYNTAXES)) for sop_class in sop_classes],
                to.ae_title,
                bind_address=("0.0.0.0" if remote.is_ipv4 else "::", 0),  # or it asks the resolver
                tls_args=self._tls,
                evt_handlers=[*tcp_handlers(), (evt.EVT_CONN_OPEN, self._opened)],
            )
            if not self._connection:
                self._dial()
        except OSError as error:
            raise DestinationFault.of(error, f"{to.host}:{to.port}") from error
        if association.is_rejected and (reply := association.acceptor.primitive):
            raise _rejection(reply)
        if not association.is_established and not association.rejected_contexts:
            raise DestinationFault(Fault.NOT_DICOM, f"no DICOM answer from {to.host}:{to.port}")
        try:
            yield association
        finally:
            association.release()

    def _opened(self, event: evt.Event) -> None:
        self._connection = connection_of(event.assoc)
        prepare_requestor(event.assoc)

    def _dial(self) -> None:
        """Raise why connecting fails, which pynetdicom keeps to itself."""
        with socket.create_connection((self._to.host, self._to.port), CONNECT_SECONDS) as plain:
            if self._tls:
                context, server_name = self._tls
                context.wrap_socket(plain, server_hostname=server_name).close()

    def _store(self, association: Association, path: Path, sop_class: str) -> None:
        if sop_class not in _accepted(association):
            raise DeliveryError(f"it does not accept {UID(sop_class).name}")
        if not association.is_established:
            raise ConnectionLost("the connection was lost")
        with self._answer_timeout.attempt() as seconds:
            association.dimse_timeout = seconds
            try:
                status = association.send_c_store(path).get("Status")
            except Exception as error:  # a damaged file must not block the rest
                kind = type(error).__name__
                raise DeliveryError(f"the object could not be sent ({kind})") from error
            if status not in ALREADY_STORED:
                _check(status)


def _accepted(association: Association) -> set[str]:
    return {str(context.abstract_syntax) for context in association.accepted_contexts}


def _rejection(reply: A_ASSOCIATE) -> DestinationFault:
    fault = _REJECTIONS.get((reply.result_source, reply.diagnostic), Fault.REJECTED)
    return DestinationFault(fault, f"the association was rejected: {reply.reason_str}")


def _check(status: int | None) -> None:
    if status is None:
        raise ConnectionLost("the connection was lost before it answered")
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        raise DeliveryError(f"it answered with status 0x{status:04X}")
