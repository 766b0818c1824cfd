"""The C-ECHO and C-STORE provider."""

import logging
import socket
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Protocol, cast

from pydicom import Dataset
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from cemnode.errors import CemnodeError, UnreadableObject
from cemnode.net.entity import application_entity, prompt_tcp
from cemnode.net.negotiation import acceptable_contexts

MAX_ASSOCIATIONS = 32
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Incoming:
    association: Hashable
    sender: str
    file_header: bytes
    dataset: memoryview  # as it came over the wire


class Handler(Protocol):
    def store(self, incoming: Incoming) -> None:
        """Return only once the object is safe: it is acknowledged next."""

    def data_flowed(self, association: Hashable) -> None: ...

    def association_ended(self, association: Hashable) -> None: ...


@contextmanager
def listen(
    title: str, host: str, port: int, senders: Collection[str], handler: Handler
) -> Iterator[int]:
    """Serve until the context ends. Yields the port, which the system picks when `port` is 0."""
    entity = application_entity(title)
    entity.maximum_associations = MAX_ASSOCIATIONS
    entity.require_called_aet = True
    entity.require_calling_aet = list(senders)
    handlers: list[evt.EventHandlerType] = [
        *prompt_tcp(),
        (evt.EVT_REQUESTED, _offer_contexts),
        (evt.EVT_REJECTED, _log_rejection),
        (evt.EVT_C_STORE, _store, [handler]),
        (evt.EVT_DATA_RECV, lambda event: handler.data_flowed(event.assoc)),
    ]
    for ending in (evt.EVT_RELEASED, evt.EVT_ABORTED, evt.EVT_CONN_CLOSE):
        handlers.append((ending, lambda event: handler.association_ended(event.assoc)))
    try:
        server = entity.start_server(
            (host, port), block=False, evt_handlers=handlers, contexts=[build_context(Verification)]
        )
    except OSError as error:
        raise CemnodeError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    try:
        yield server.server_address[1]  # type: ignore[union-attr]
    finally:
        server.shutdown()  # type: ignore[union-attr]
        for association in entity.active_associations:
            _hang_up(association)


def _hang_up(association: Association) -> None:
    """pynetdicom's own shutdown raises in a thread for peers that are not, or no longer, in."""
    connection = association.dul.socket
    if connection and (raw := connection.socket):
        with suppress(OSError):
            raw.shutdown(socket.SHUT_RDWR)
    if association.is_established:
        association.join(10)  # an object may be half-way into the store


def _offer_contexts(event: Event) -> None:
    """Per association, because pynetdicom would deep-copy a full list for each connection."""
    association, request = event.assoc, event.assoc.requestor.primitive
    if request and request.calling_ae_title.strip() in association.ae.require_calling_aet:
        proposed = association.requestor.requested_contexts
        association.acceptor.supported_contexts = acceptable_contexts(proposed)


def _log_rejection(event: Event) -> None:
    request, reply = event.assoc.requestor.primitive, event.assoc.acceptor.primitive
    if request and reply:
        calling, called = request.calling_ae_title, request.called_ae_title
        log.warning("refused %r calling %r: %s", calling, called, reply.reason_str)


def _store(event: Event, handler: Handler) -> int | Dataset:
    sender = event.assoc.requestor.ae_title
    header = bytes(128) + b"DICM" + encode_file_meta(event.file_meta)
    try:
        with cast(BytesIO, event.request.DataSet).getbuffer() as dataset:  # type: ignore[union-attr]
            handler.store(Incoming(event.assoc, sender, header, dataset))
    except UnreadableObject as error:
        log.warning("refused an object from %r: %s", sender, error)
        return _failure(CANNOT_UNDERSTAND, str(error))
    except Exception:
        log.exception("could not store an object from %r", sender)
        return _failure(OUT_OF_RESOURCES, "the node could not store the object")
    return SUCCESS


def _failure(status: int, comment: str) -> Dataset:
    reply = Dataset()
    reply.Status, reply.ErrorComment = status, comment[:64]
    return reply
