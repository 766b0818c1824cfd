"""Send an object's PDUs in one go, and take its reply without delay.

Peers often take only 16 kB a PDU, and pynetdicom passes each through a queue and its state machine.
"""

import socket

from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE, DimsePrimitiveType
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.transport import AssociationSocket


class PromptSocket(AssociationSocket):
    """A reply often comes in two writes, and the second waits until we acknowledge the first."""

    def recv(self, nr_bytes: int) -> bytearray:
        if self.socket and hasattr(socket, "TCP_QUICKACK"):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return super().recv(nr_bytes)


class BulkMessages(DIMSEServiceProvider):
    """Not for TLS: this writes while pynetdicom's thread may read, which OpenSSL does not allow."""

    def send_msg(self, primitive: DimsePrimitiveType, context_id: int) -> None:
        if not (isinstance(primitive, C_STORE) and self.dul.socket):
            super().send_msg(primitive, context_id)
            return
        message = C_STORE_RQ()
        message.primitive_to_message(primitive)
        parts = message.encode_msg(context_id, self.maximum_pdu_size)
        pdus = b"".join(P_DATA_TF(part).encode() for part in parts)
        self.dul.socket.send(memoryview(pdus))  # type: ignore[arg-type]
