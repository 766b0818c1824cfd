"""All use of pynetdicom's private parts, which is why its minor version is pinned.

Each override enforces a limit that pynetdicom lacks or gets wrong, or saves at least a tenth of the
wall or processor time. `python -m benchmarks.pynetdicom_internals` measures the latter kind.
"""

import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from queue import Empty
from select import select
from struct import Struct
from typing import Any, cast

from pydicom.dataset import FileMetaDataset
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE, DimsePrimitiveType
from pynetdicom.dsutils import create_file_meta
from pynetdicom.events import EVT_CONN_CLOSE, Event
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket

from cemnode.errors import UnreadableObject
from cemnode.net.inbox import Stream, Upload

LARGEST_PDU_BYTES = 4 << 20  # more than is agreed, as some senders overlook that
MAX_COMMAND_BYTES = 1 << 16
MAX_UNANSWERED = 16  # requests; the standard allows one
NAP_SECONDS = 0.05  # cut short by what is waited for
DOZE_SECONDS = 0.01  # between objects, when a release or an abort may have to sit it out

# The framing of PDUs (PS3.8 9.3 and annex E)
_PDU_HEAD = Struct(">BxL")  # type, length
_VALUE_HEAD = Struct(">LBB")  # length from the next field on, presentation context, control flags
_PDU_TYPES = range(1, 8)
_P_DATA_TYPE = 4
_MORE_OF_A_DATA_SET = 0
_END_OF_A_DATA_SET = 2
_ESTABLISHED = "Sta6"


def connection_of(association: Association) -> socket.socket | None:
    """The association's socket, or None once it is closed."""
    return association.dul.socket.socket if association.dul.socket else None


def prepare_acceptor(
    association: Association, begin: Callable[[], Upload], limit: int
) -> Callable[[], None]:
    """Make an association that has not started yet stream each data set to an upload.

    A request's `DataSet` is then a `Stream`, and a peer is cut off past `limit` bytes of one.
    Returns a function that discards unfinished uploads, to be called when the association is over.
    """
    messages = association.dimse = AcceptorMessages(association, begin, limit)
    cast(AssociationSocket, association.dul.socket).__class__ = AcceptorSocket
    association.bind(EVT_CONN_CLOSE, _stop_waiting_for_a_request)
    return messages.discard_all


def prepare_requestor(association: Association) -> None:
    """Make a newly connected association send in bulk, and time replies from the request's end."""
    cast(AssociationSocket, association.dul.socket).__class__ = RequestorSocket
    is_tls = isinstance(connection_of(association), ssl.SSLSocket)
    association.dimse = RequestorMessages(association) if is_tls else BulkMessages(association)


def _stop_waiting_for_a_request(event: Event) -> None:
    """A closed connection would keep its place among the limited ones until the timeout."""
    if not event.assoc.requestor.primitive:
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]


class BoundedSocket(AssociationSocket):
    """Limits the size of a PDU, and the time that it takes to arrive.

    pynetdicom asks `recv` for a PDU's head, then for its body. An `OSError` makes it hang up.
    """

    def recv(self, nr_bytes: int) -> bytearray:
        """Exactly `nr_bytes`."""
        if nr_bytes > LARGEST_PDU_BYTES:
            raise ConnectionError("the PDU is too large")
        buffer = bytearray(nr_bytes)
        rest = memoryview(buffer)
        deadline = time.monotonic() + cast(float, self.assoc.network_timeout)
        while rest:
            if time.monotonic() > deadline:
                raise TimeoutError
            if not (self.socket and (count := self.socket.recv_into(rest))):
                raise ConnectionError("the peer hung up")
            rest = rest[count:]
        return buffer


class AcceptorSocket(BoundedSocket):
    """Sleeps where pynetdicom polls, and spares the bulk of an object pynetdicom's copies."""

    _body_begun: bytes | None = None  # what was read of the body that pynetdicom asks for next

    @property
    def ready(self) -> bool:
        """Asked every millisecond. Sleep until the reply that is owed, or the next request."""
        dul = self.assoc.dul
        outgoing = dul.to_provider_queue
        with outgoing.not_empty:
            is_storing = self._messages.owes_reply or not self._messages.msg_queue.empty()
            if is_storing and not outgoing.queue:
                outgoing.not_empty.wait(NAP_SECONDS)
        if super().ready:
            return True
        if not is_storing and self.socket and dul.state_machine.current_state == _ESTABLISHED:
            with suppress(OSError, ValueError):  # it was closed meanwhile
                select([self.socket], [], [], DOZE_SECONDS)
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        """In turn the head and the body of the next PDU that pynetdicom has to see."""
        if self._body_begun is None:
            return self._next_head()
        begun = self._body_begun
        self._body_begun = None
        return bytearray(begun) + super().recv(nr_bytes - len(begun))

    @property
    def _messages(self) -> "AcceptorMessages":
        return cast(AcceptorMessages, self.assoc.dimse)

    def _next_head(self) -> bytearray:
        """PDUs that hold just a middle part of the open data set go straight to its stream."""
        while True:
            head = super().recv(_PDU_HEAD.size)
            kind, length = _PDU_HEAD.unpack(head)
            has_value = kind == _P_DATA_TYPE and length > _VALUE_HEAD.size
            if not (has_value and (stream := self._messages.open_stream())):
                self._body_begun = b"" if kind in _PDU_TYPES else None  # of others it asks no body
                return head
            begun = bytes(super().recv(_VALUE_HEAD.size))
            value_length, _, flags = _VALUE_HEAD.unpack(begun)
            if value_length != length - 4 or flags != _MORE_OF_A_DATA_SET:
                self._body_begun = begun
                return head
            stream.write(memoryview(super().recv(length - _VALUE_HEAD.size)))
            self.assoc.dul._idle_timer.restart()


class AcceptorMessages(DIMSEServiceProvider):
    """Passes data sets on as they arrive, and limits commands and unanswered requests.

    pynetdicom's `STORE_RECV_CHUNKED_DATASET` would write any amount to the system's temporary
    folder before a handler could refuse it.
    """

    def __init__(self, association: Association, begin: Callable[[], Upload], limit: int) -> None:
        super().__init__(association)
        self._begin = begin
        self._limit = limit
        self._streams: list[Stream] = []
        self.owes_reply = False

    def receive_primitive(self, primitive: P_DATA) -> None:
        """Take a part of a message. Hangs up past a limit, or on a garbled command."""
        if self.message is None:
            self._streams = [stream for stream in self._streams if stream.is_open]
            self._streams.append(Stream(self._begin, self._file_meta, self._limit))
            self.message = DIMSEMessage()
            self.message.data_set = self._streams[-1]
        unanswered = max(len(self._streams), self.msg_queue.qsize())
        command_bytes = self.message.encoded_command_set.tell()
        if command_bytes <= MAX_COMMAND_BYTES and unanswered <= MAX_UNANSWERED:
            with suppress(Exception):  # which would kill pynetdicom's thread
                super().receive_primitive(primitive)
                return
        cast(AssociationSocket, self.dul.socket).close()

    def get_msg(self, block: bool = False) -> Any:
        """pynetdicom asks every millisecond, which takes the interpreter from those at work."""
        try:
            message = self.msg_queue.get(timeout=NAP_SECONDS if self.message else DOZE_SECONDS)
        except Empty:
            return None, None
        self.owes_reply = True
        return message

    def send_msg(self, primitive: DimsePrimitiveType, context_id: int) -> None:
        """Send the reply that is owed."""
        self.owes_reply = False
        super().send_msg(primitive, context_id)

    def open_stream(self) -> Stream | None:
        """The data set that is arriving, once its first part is in."""
        return self._streams[-1] if self.message and self._streams[-1].size else None

    def discard_all(self) -> None:
        """Discard the uploads that were not finished."""
        for stream in self._streams:
            stream.discard()

    def _file_meta(self) -> FileMetaDataset:
        message = cast(DIMSEMessage, self.message)
        accepted = self.assoc.accepted_contexts
        context = next((c for c in accepted if c.context_id == message.context_id), None)
        if not (context and isinstance(message, C_STORE_RQ)):
            raise UnreadableObject("the data set belongs to no storage request")
        return create_file_meta(
            sop_class_uid=message.command_set.AffectedSOPClassUID,
            sop_instance_uid=message.command_set.AffectedSOPInstanceUID,
            transfer_syntax=context.transfer_syntax[0],
        )


class RequestorSocket(BoundedSocket):
    """A reply often comes in two writes, and the second waits until we acknowledge the first."""

    def recv(self, nr_bytes: int) -> bytearray:
        """Exactly `nr_bytes`, acknowledged at once."""
        if self.socket and hasattr(socket, "TCP_QUICKACK"):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return super().recv(nr_bytes)


class RequestorMessages(DIMSEServiceProvider):
    """Makes the timeout for a reply measure the peer's silence, and nothing else."""

    def get_msg(self, block: bool = False) -> Any:
        """Give replies only to the sender that waits for them.

        pynetdicom's own thread polls too. On a busy machine it can be late to pause, and would
        throw the reply away.
        """
        return super().get_msg(block) if block else (None, None)

    def send_msg(self, primitive: DimsePrimitiveType, context_id: int) -> None:
        """Return once the message is sent, not once it is queued."""
        super().send_msg(primitive, context_id)
        while self.dul.is_alive() and not self.dul.to_provider_queue.empty():
            time.sleep(0.002)


class BulkMessages(RequestorMessages):
    """Sends an object's PDUs in one go, where pynetdicom passes each through its state machine.

    Not for TLS: this writes while pynetdicom's thread may read, which OpenSSL does not allow.
    """

    def send_msg(self, primitive: DimsePrimitiveType, context_id: int) -> None:
        """Return once the message is sent."""
        if not (isinstance(primitive, C_STORE) and self.dul.socket):
            super().send_msg(primitive, context_id)
            return
        message = C_STORE_RQ()
        message.primitive_to_message(primitive)
        data = memoryview(cast(BytesIO, message.data_set).getvalue())
        message.data_set = None
        command = message.encode_msg(context_id, self.maximum_pdu_size)
        pdus: list[bytes | memoryview] = [P_DATA_TF(part).encode() for part in command]
        room = self.maximum_pdu_size - _VALUE_HEAD.size if self.maximum_pdu_size else len(data)
        for start in range(0, len(data), room):
            part = data[start : start + room]
            flags = _END_OF_A_DATA_SET if start + room >= len(data) else _MORE_OF_A_DATA_SET
            head = _PDU_HEAD.pack(_P_DATA_TYPE, _VALUE_HEAD.size + len(part))
            pdus += head, _VALUE_HEAD.pack(len(part) + 2, context_id, flags), part
        self.dul.socket.send(memoryview(b"".join(pdus)))  # type: ignore[arg-type]
