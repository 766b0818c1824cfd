"""The C-ECHO and C-STORE provider."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import cast

from pydicom import Dataset
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from cemnode.config import Config
from cemnode.errors import CemnodeError, OutOfResources, UnreadableObject
from cemnode.net.entity import CONNECT_SECONDS, application_entity, tcp_handlers
from cemnode.net.inbox import Inbox, Peer, Stream
from cemnode.net.internals import prepare_acceptor
from cemnode.net.listener import MAX_CONNECTIONS, Listener
from cemnode.net.negotiation import Admission, acceptable_contexts
from cemnode.net.tls import server_context

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700
CANNOT_UNDERSTAND = 0xC000

log = logging.getLogger(__name__)


@contextmanager
def listen(config: Config, inbox: Inbox) -> Iterator[int]:
    """Serve until the context ends. Yields the port, which the system picks when it is set to 0."""
    node = config.node
    limits = config.limits
    entity = application_entity(node.ae_title)
    entity.network_timeout = limits.idle_seconds
    entity.acse_timeout = min(CONNECT_SECONDS, limits.idle_seconds)
    entity.maximum_associations = MAX_CONNECTIONS  # it counts strangers too; `Admission` does not
    admission = Admission(node.ae_title, config.sources, limits.associations)
    # Up to twice the limit is read and dropped, so that the sender gets a status.
    provider = _Provider(admission, inbox, 2 * limits.object_bytes)
    try:
        listener = entity.make_server(
            (node.host, node.port),
            contexts=[build_context(Verification)],
            ssl_context=server_context(node.tls) if node.tls else None,
            evt_handlers=tcp_handlers(),
            server_class=Listener,
            serving=provider.serving,
            turned_away=inbox.turned_away,
            max_per_address=limits.associations + 64,
        )
    except OSError as error:
        raise CemnodeError(f"cannot listen on {node.host}:{node.port}: {error.strerror}") from error
    assert isinstance(listener, Listener)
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

    @contextmanager
    def serving(self, association: Association, peer: Peer) -> Iterator[None]:
        begin = partial(self.inbox.begin, peer)
        discard_uploads = prepare_acceptor(association, begin, self.cut_off)
        association.bind(evt.EVT_REQUESTED, self._negotiate, [peer])
        association.bind(evt.EVT_C_STORE, self._store, [peer])
        association.bind(evt.EVT_ACSE_SENT, self._leave_before_the_reply, [peer])
        try:
            yield
        finally:
            discard_uploads()
            self.admission.leave(peer)
            self.inbox.ended(peer)

    def _negotiate(self, event: Event, peer: Peer) -> None:
        association = event.assoc
        request = association.requestor.primitive
        assert request
        peer.calling = request.calling_ae_title.strip()
        peer.called = request.called_ae_title.strip()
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


def _failure(status: int, comment: str) -> Dataset:
    reply = Dataset()
    reply.Status = status
    reply.ErrorComment = comment[:64]
    return reply
