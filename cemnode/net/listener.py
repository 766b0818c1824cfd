"""Accept connections, and give pynetdicom those that have something to say."""

import socket
import ssl
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from socketserver import TCPServer, ThreadingMixIn
from typing import Any

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.transport import AssociationServer

from cemnode.net.entity import CONNECT_SECONDS, hang_up
from cemnode.net.inbox import Peer
from cemnode.net.tls import describe

MAX_CONNECTIONS = 400  # pynetdicom's select() fails on descriptors past 1023


class Listener(ThreadingMixIn, AssociationServer):
    """A server on which probes and slow handshakes cost a sleeping thread, and no association.

    `serving` is entered before an association starts, and left when it has ended.
    `turned_away` hears of failed TLS handshakes.
    """

    request_queue_size = 128

    def __init__(
        self,
        *arguments: Any,
        serving: Callable[[Association, Peer], AbstractContextManager[None]],
        turned_away: Callable[[Peer, str], None],
        max_per_address: int,
        **options: Any,
    ) -> None:
        self._serving = serving
        self._turned_away = turned_away
        self._max_per_address = max_per_address
        self._connections: dict[socket.socket, str] = {}
        self._lock = threading.Lock()
        self._this_thread = threading.local()
        super().__init__(*arguments, **options)
        self.bind(evt.EVT_CONN_OPEN, self._opened)

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """Accept a connection. A TLS handshake here would let one silent peer stall all others."""
        assert self.socket
        connection, address = self.socket.accept()
        if self.ssl_context:
            connection = self.ssl_context.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Count the connection in, unless there are too many in all or from its address."""
        with self._lock:
            counts = Counter(self._connections.values())
            if (
                counts.total() >= MAX_CONNECTIONS
                or counts[client_address[0]] >= self._max_per_address
            ):
                return False
            self._connections[request] = client_address[0]
            return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Serve a connection to its end, in the thread that it was given."""
        peer = self._this_thread.peer = Peer(client_address[0])
        try:
            with ExitStack() as self._this_thread.stack:
                if self._speaks(request, peer):
                    super().finish_request(request, client_address)  # which calls `_opened`
        finally:
            with self._lock:
                del self._connections[request]

    def stop(self) -> None:
        """Hang up on all peers, and wait for their associations: one may be storing an object."""
        TCPServer.shutdown(self)
        with self._lock:
            for connection in self._connections:
                hang_up(connection)
        self.server_close()

    def _opened(self, event: evt.Event) -> None:
        stack = self._this_thread.stack
        stack.enter_context(self._serving(event.assoc, self._this_thread.peer))
        stack.callback(event.assoc.join)

    def _speaks(self, connection: socket.socket, peer: Peer) -> bool:
        connection.settimeout(min(CONNECT_SECONDS, self.ae.network_timeout or CONNECT_SECONDS))
        try:
            if not socket.socket.recv(connection, 1, socket.MSG_PEEK):
                return False
            if isinstance(connection, ssl.SSLSocket):
                connection.do_handshake()
        except OSError as error:
            if isinstance(error, ssl.SSLError):
                self._turned_away(peer, describe(error))
            return False
        return True
