"""Make pynetdicom pass objects on as they arrive. Left alone, it keeps each in memory."""

from collections.abc import Callable
from io import BytesIO
from queue import Empty
from typing import Any, cast

from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dimse_primitives import DimsePrimitiveType
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu_primitives import P_DATA

from cemnode.errors import UnreadableObject
from cemnode.net.entity import connection_of, hang_up
from cemnode.net.inbox import Upload

NAP_SECONDS = 0.05  # cut short by what is waited for
DOZE_SECONDS = 0.01  # between objects, when a release or an abort may have to sit it out
MAX_COMMAND_BYTES = 1 << 16
MAX_UNANSWERED = 16  # requests; the standard allows one


class Stream(BytesIO):
    """Stands where pynetdicom collects a data set. An error waits until the reply is due."""

    def __init__(self, open_upload: Callable[["Stream"], None], limit: int) -> None:
        self._open, self._limit, self.size = open_upload, limit, 0
        self.upload: Upload | None = None
        self._error: Exception | None = None

    def write(self, data: bytes | memoryview) -> int:  # type: ignore[override]
        self.size += len(data)
        if self.size > self._limit:
            raise ConnectionError("the object has no end")
        if not self._error:
            try:
                if not self.upload:
                    self._open(self)
                cast(Upload, self.upload).write(data)
            except Exception as error:
                self._error = error
                self.discard()
        return len(data)

    def finish(self) -> None:
        try:
            if not self.upload:
                raise self._error or UnreadableObject("the request has no data set")
            self.upload.finish()
        finally:
            self.discard()

    def discard(self) -> None:
        upload, self.upload = self.upload, None
        if upload:
            upload.discard()


class StreamingMessages(DIMSEServiceProvider):
    def __init__(self, association: Association, begin: Callable[[], Upload], limit: int) -> None:
        """A peer is cut off once it has sent more than `limit` bytes of one object."""
        super().__init__(association)
        self._begin, self._limit = begin, limit
        self._streams: list[Stream] = []
        self.owes_reply = False

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self._streams = [stream for stream in self._streams if stream.upload]
            self._streams.append(Stream(self._open, self._limit))
            self.message = DIMSEMessage()
            self.message.data_set = self._streams[-1]
        unanswered = max(len(self._streams), self.msg_queue.qsize())
        if (
            self.message.encoded_command_set.tell() > MAX_COMMAND_BYTES
            or unanswered > MAX_UNANSWERED
        ):
            hang_up(connection_of(self.assoc))
            return
        try:
            super().receive_primitive(primitive)
        except Exception:  # a garbled command would kill pynetdicom's thread
            hang_up(connection_of(self.assoc))

    def get_msg(self, block: bool = False) -> Any:
        """pynetdicom asks every millisecond, which takes the interpreter from those at work."""
        try:
            message = self.msg_queue.get(timeout=NAP_SECONDS if self.message else DOZE_SECONDS)
        except Empty:
            return None, None
        self.owes_reply = True
        return message

    def send_msg(self, primitive: DimsePrimitiveType, context_id: int) -> None:
        self.owes_reply = False
        super().send_msg(primitive, context_id)

    def open_stream(self) -> Stream | None:
        """The data set that is arriving, once its first part is in."""
        return self._streams[-1] if self.message and self._streams[-1].size else None

    def discard_all(self) -> None:
        for stream in self._streams:
            stream.discard()

    def _open(self, stream: Stream) -> None:
        message, accepted = cast(DIMSEMessage, self.message), self.assoc.accepted_contexts
        context = next((c for c in accepted if c.context_id == message.context_id), None)
        if not (context and isinstance(message, C_STORE_RQ)):
            raise UnreadableObject("the data set belongs to no storage request")
        meta = create_file_meta(
            sop_class_uid=message.command_set.AffectedSOPClassUID,
            sop_instance_uid=message.command_set.AffectedSOPInstanceUID,
            transfer_syntax=context.transfer_syntax[0],
        )
        stream.upload = self._begin()
        stream.upload.write(bytes(128) + b"DICM" + encode_file_meta(meta))
