"""Send an object's PDUs in one go, and take its reply without delay.

Peers often take only 16 kB a PDU, and pynetdicom passes each through a queue and its state machine.
"""

import socket
from io import BytesIO
from typing import cast

from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE, DimsePrimitiveType
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.transport import AssociationSocket

from cemnode.net.pdu import END_OF_A_DATA_SET, MORE_OF_A_DATA_SET, P_DATA, PDU_HEAD, VALUE_HEAD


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
        data, message.data_set = memoryview(cast(BytesIO, message.data_set).getvalue()), None
        command = message.encode_msg(context_id, self.maximum_pdu_size)
        pdus: list[bytes | memoryview] = [P_DATA_TF(part).encode() for part in command]
        room = self.maximum_pdu_size - VALUE_HEAD.size if self.maximum_pdu_size else len(data)
        for start in range(0, len(data), room):
            part = data[start : start + room]
            flags = END_OF_A_DATA_SET if start + room >= len(data) else MORE_OF_A_DATA_SET
            head = PDU_HEAD.pack(P_DATA, VALUE_HEAD.size + len(part))
            pdus += head, VALUE_HEAD.pack(len(part) + 2, context_id, flags), part
        self.dul.socket.send(memoryview(b"".join(pdus)))  # type: ignore[arg-type]
