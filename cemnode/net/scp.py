"""The C-ECHO and C-STORE provider."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from pydicom import Dataset
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from cemnode.config import Config
from cemnode.errors import CemnodeError, OutOfResources, UnreadableObject
from cemnode.net.admission import Admission
from cemnode.net.entity import CONNECT_SECONDS, application_entity, connection_of, tcp_handlers
from cemnode.net.inbox import Inbox, Peer
from cemnode.net.listener import MAX_CONNECTIONS, Listener
from cemnode.net.negotiation import acceptable_contexts
from cemnode.net.pdu_reader import PduReader
from cemnode.net.streaming import Stream, StreamingMessages
from cemnode.net.tls import server_context

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000

log = logging.getLogger(__name__)


@contextmanager
def listen(config: Config, inbox: Inbox) -> Iterator[int]:
    """Serve until the context ends. Yields the port, which the system picks when it is set to 0."""
    node, limits = config.node, config.limits
    entity = application_entity(node.ae_title)
    entity.network_timeout = limits.idle_seconds
    entity.acse_timeout = min(CONNECT_SECONDS, limits.idle_seconds)
    entity.maximum_associations = MAX_CONNECTIONS  # it counts strangers too; `Admission` does not
    try:
        listener = entity.make_server(
            (node.host, node.port),
            contexts=[build_context(Verification)],
            ssl_context=server_context(node.tls) if node.tls else None,
            evt_handlers=tcp_handlers(),
            server_class=Listener,
        )
    except OSError as error:
        raise CemnodeError(f"cannot listen on {node.host}:{node.port}: {error.strerror}") from error
    assert isinstance(listener, Listener)
    admission = Admission(node.ae_title, config.sources, limits.associations)
    # Up to twice the limit is read and dropped, so that the sender gets a status.
    listener.serve = _Provider(admission, inbox, 2 * limits.object_bytes).serve
    listener.turned_away, listener.max_per_address = inbox.turned_away, limits.associations + 64
    threading.Thread(target=listener.serve_forever, args=[0.2], name="listener").start()
    try:
        yield listener.server_address[1]
    finally:
        listener.stop()


@dataclass(frozen=True)
class _Provider:
    admission: Admission
    inbox: Inbox
    cut_off: int

    def serve(self, association: Association, peer: Peer) -> None:
        messages = StreamingMessages(association, lambda: self.inbox.begin(peer), self.cut_off)
        association.dimse, reader = messages, cast(PduReader, association.dul.socket)
        reader.__class__, reader.messages = PduReader, messages
        association.bind(evt.EVT_REQUESTED, self._negotiate, [peer])
        association.bind(evt.EVT_C_STORE, self._store, [peer])
        association.bind(evt.EVT_ACSE_SENT, self._leave_before_the_reply, [peer])
        association.bind(evt.EVT_CONN_CLOSE, _stop_waiting_for_a_request)
        evt.trigger(association, evt.EVT_CONN_OPEN, {"address": connection_of(association)})
        try:
            association.run()
        finally:
            messages.discard_all()
            self.admission.leave(peer)
            self.inbox.ended(peer)

    def _negotiate(self, event: Event, peer: Peer) -> None:
        association, request = event.assoc, event.assoc.requestor.primitive
        assert request
        peer.calling, peer.called = (
            request.calling_ae_title.strip(),
            request.called_ae_title.strip(),
        )
        if rejection := self.admission.admit(peer):
            association.acse.send_reject(*rejection.codes)
            association.kill()
            self.inbox.turned_away(peer, rejection.reason)
        else:
            # Per association, because pynetdicom would deep-copy a full list for each connection.
            proposed = association.requestor.requested_contexts
            association.acceptor.supported_contexts = acceptable_contexts(proposed)

    def _leave_before_the_reply(self, event: Event, peer: Peer) -> None:
        """A sender that has released may call again at once, and must find its place free."""
        if event.assoc.is_established:
            self.admission.leave(peer)

    def _store(self, event: Event, peer: Peer) -> int | Dataset:
        try:
            cast(Stream, cast(C_STORE, event.request).DataSet).finish()
        except (UnreadableObject, OutOfResources) as error:
            self.inbox.refused_object(peer, str(error))
            status = OUT_OF_RESOURCES if isinstance(error, OutOfResources) else CANNOT_UNDERSTAND
            return _failure(status, str(error))
        except Exception:
            log.exception("could not store an object from %r", peer.calling)
            return _failure(OUT_OF_RESOURCES, "the node could not store the object")
        return SUCCESS


def _stop_waiting_for_a_request(event: Event) -> None:
    """pynetdicom would sit out its timeout on a closed connection."""
    if not event.assoc.requestor.primitive:
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]


def _failure(status: int, comment: str) -> Dataset:
    reply = Dataset()
    reply.Status, reply.ErrorComment = status, comment[:64]
    return reply
