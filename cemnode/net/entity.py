"""An application entity with the settings that both directions share."""

import socket

from pynetdicom import AE
from pynetdicom.events import Event

from cemnode import __version__

MAX_PDU_BYTES = 1 << 20  # the default of 16 kB makes a mammogram four times slower


def application_entity(title: str) -> AE:
    entity = AE(title)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.implementation_version_name = f"CEMNODE_{__version__}"[:16]
    entity.connection_timeout = 10
    return entity


def disable_nagle(event: Event) -> None:
    """Otherwise each small reply waits about 40 ms for the peer's delayed acknowledgement."""
    connection = event.assoc.dul.socket
    if connection and connection.socket:
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
