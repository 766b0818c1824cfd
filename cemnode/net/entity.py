"""An application entity with the settings that both directions share."""

import socket
from contextlib import suppress

from pynetdicom import AE, evt
from pynetdicom.events import Event

from cemnode import __version__

MAX_PDU_BYTES = 1 << 20  # the default of 16 kB makes a mammogram four times slower


def application_entity(title: str) -> AE:
    entity = AE(title)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.implementation_version_name = f"CEMNODE_{__version__}"[:16]
    entity.connection_timeout = 10
    return entity


def prompt_tcp() -> list[evt.EventHandlerType]:
    """Handlers against Nagle's algorithm, with which each message can stall for 40 ms."""
    handlers: list[evt.EventHandlerType] = [(evt.EVT_CONN_OPEN, _set_option, [socket.TCP_NODELAY])]
    # The peer's Nagle waits for our acknowledgement, which Linux delays again after every send.
    if hasattr(socket, "TCP_QUICKACK"):
        handlers.append((evt.EVT_DATA_SENT, _set_option, [socket.TCP_QUICKACK]))
    return handlers


def _set_option(event: Event, option: int) -> None:
    connection = event.assoc.dul.socket
    if connection and (raw := connection.socket):
        with suppress(OSError):  # the peer may have hung up
            raw.setsockopt(socket.IPPROTO_TCP, option, 1)
