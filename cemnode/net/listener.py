"""Accept connections, and give pynetdicom those that have something to say."""

import socket
import ssl
import threading
from collections import Counter
from collections.abc import Callable
from socketserver import TCPServer, ThreadingMixIn
from typing import Any

from pynetdicom.association import Association
from pynetdicom.transport import AssociationServer, RequestHandler

from cemnode.net.entity import CONNECT_SECONDS, hang_up
from cemnode.net.inbox import Peer
from cemnode.net.tls import describe

MAX_CONNECTIONS = 400  # pynetdicom's select() fails on descriptors past 1023


class Listener(ThreadingMixIn, AssociationServer):
    """Port probes and slow handshakes cost a sleeping thread, and take no association's place."""

    request_queue_size = 128
    serve: Callable[[Association, Peer], None]  # runs an association to its end
    turned_away: Callable[[Peer, str], None]
    max_per_address: int

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._connections: dict[socket.socket, str] = {}
        self._lock = threading.Lock()
        super().__init__(*arguments, **options)

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        assert self.socket
        connection, address = self.socket.accept()
        if self.ssl_context:
            # pynetdicom shakes hands here, where one silent peer would stall all others.
            connection = self.ssl_context.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._lock:
            counts = Counter(self._connections.values())
            if (
                counts.total() >= MAX_CONNECTIONS
                or counts[client_address[0]] >= self.max_per_address
            ):
                return False
            self._connections[request] = client_address[0]
            return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        peer = Peer(client_address[0])
        try:
            if self._speaks(request, peer):
                self.serve(_Builder(request, client_address, self).association, peer)
        finally:
            with self._lock:
                del self._connections[request]

    def stop(self) -> None:
        """Returns when every association has ended; an object may be half-way into the store."""
        TCPServer.shutdown(self)
        with self._lock:
            for connection in self._connections:
                hang_up(connection)
        self.server_close()

    def _speaks(self, connection: socket.socket, peer: Peer) -> bool:
        connection.settimeout(min(CONNECT_SECONDS, self.ae.network_timeout or CONNECT_SECONDS))
        try:
            if not socket.socket.recv(connection, 1, socket.MSG_PEEK):
                return False
            if isinstance(connection, ssl.SSLSocket):
                connection.do_handshake()
        except OSError as error:
            if isinstance(error, ssl.SSLError):
                self.turned_away(peer, describe(error))
            return False
        return True


class _Builder(RequestHandler):
    def handle(self) -> None:
        self.association = self._create_association()
