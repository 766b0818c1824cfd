"""An application entity and its connection, with the settings that both directions share."""

import socket
from contextlib import suppress

from pynetdicom import AE, evt
from pynetdicom.events import Event

from cemnode import __version__
from cemnode.net.internals import connection_of

MAX_PDU_BYTES = 1 << 20  # the default of 16 kB makes a mammogram four times slower
CONNECT_SECONDS = 10


def application_entity(title: str) -> AE:
    """A new entity with the node's implementation name, PDU size and connection timeout."""
    entity = AE(title)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.implementation_version_name = f"CEMNODE_{__version__}"[:16]
    entity.connection_timeout = CONNECT_SECONDS
    return entity


def tcp_handlers() -> list[evt.EventHandlerType]:
    """Event handlers that give a connection a timeout, and rid it of TCP's delays."""
    handlers: list[evt.EventHandlerType] = [(evt.EVT_CONN_OPEN, _prepare)]
    # The peer's Nagle waits for our acknowledgement, which Linux delays again after every send.
    if hasattr(socket, "TCP_QUICKACK"):
        handlers.append((evt.EVT_DATA_SENT, _set_option, [socket.TCP_QUICKACK]))
    return handlers


def hang_up(connection: socket.socket | None) -> None:
    """End a connection and wake the threads that wait on it, which pynetdicom's abort cannot."""
    if connection:
        with suppress(OSError):  # the peer may have been quicker
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS


def _prepare(event: Event) -> None:
    _set_option(event, socket.TCP_NODELAY)  # with Nagle's algorithm a message can stall for 40 ms
    if connection := connection_of(event.assoc):
        # pynetdicom would wait for ever on a peer that stops half-way through a PDU.
        connection.settimeout(event.assoc.network_timeout)


def _set_option(event: Event, option: int) -> None:
    if connection := connection_of(event.assoc):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, option, 1)
