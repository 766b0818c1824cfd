"""Read PDUs within limits, and the bulk of an object without pynetdicom's copies of it."""

import time
from contextlib import suppress
from select import select

from pynetdicom.transport import AssociationSocket

from cemnode.net.entity import MAX_PDU_BYTES
from cemnode.net.pdu import MORE_OF_A_DATA_SET, P_DATA, PDU_HEAD, VALUE_HEAD
from cemnode.net.streaming import DOZE_SECONDS, NAP_SECONDS, StreamingMessages

LARGEST_PDU_BYTES = 4 * MAX_PDU_BYTES  # some senders overlook what was agreed
_ESTABLISHED = "Sta6"


class PduReader(AssociationSocket):
    """pynetdicom asks for a PDU's head, then for its body. An `OSError` makes it hang up."""

    messages: StreamingMessages
    _body_begun: bytes | None = None

    @property
    def ready(self) -> bool:
        """Asked every millisecond. Sleep until the reply that is owed, or the next request."""
        dul, messages = self.assoc.dul, self.messages
        outgoing = dul.to_provider_queue
        with outgoing.not_empty:
            is_storing = messages.owes_reply or not messages.msg_queue.empty()
            if is_storing and not outgoing.queue:
                outgoing.not_empty.wait(NAP_SECONDS)
        if super().ready:
            return True
        if not is_storing and self.socket and dul.state_machine.current_state == _ESTABLISHED:
            with suppress(OSError, ValueError):  # it was closed meanwhile
                select([self.socket], [], [], DOZE_SECONDS)
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if self._body_begun is None:
            return self._next_head()
        begun, self._body_begun = self._body_begun, None
        return bytearray(begun) + self._read(nr_bytes - len(begun))

    def _next_head(self) -> bytearray:
        """PDUs that hold just a middle part of the open data set go straight to its stream."""
        buffer = bytearray()
        while True:
            head = self._read(PDU_HEAD.size)
            kind, length = PDU_HEAD.unpack(head)
            if length > LARGEST_PDU_BYTES:
                raise ConnectionError("the PDU is too large")
            has_value = kind == P_DATA and length > VALUE_HEAD.size
            stream = self.messages.open_stream() if has_value else None
            begun = bytes(self._read(VALUE_HEAD.size)) if stream else b""
            if not stream or VALUE_HEAD.unpack(begun)[::2] != (length - 4, MORE_OF_A_DATA_SET):
                self._body_begun = begun if 1 <= kind <= 7 else None  # of others it asks no body
                return head
            if len(buffer) != length - VALUE_HEAD.size:
                buffer = bytearray(length - VALUE_HEAD.size)
            stream.write(self._fill(buffer))
            self.assoc.dul._idle_timer.restart()

    def _read(self, count: int) -> bytearray:
        self._fill(buffer := bytearray(count))
        return buffer

    def _fill(self, buffer: bytearray) -> memoryview:
        rest, deadline = memoryview(buffer), time.monotonic() + (self.assoc.network_timeout or 0)
        while rest:
            if time.monotonic() > deadline:
                raise TimeoutError
            if not (self.socket and (count := self.socket.recv_into(rest))):
                raise ConnectionError("the peer hung up")
            rest = rest[count:]
        return memoryview(buffer)
