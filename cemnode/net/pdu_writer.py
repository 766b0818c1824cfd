"""Send an object's PDUs in one go.

Peers often take only 16 kB a PDU, and pynetdicom passes each through a queue and its state machine.
"""

from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE, DimsePrimitiveType
from pynetdicom.pdu import P_DATA_TF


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
