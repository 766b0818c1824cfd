"""The C-STORE user."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from cemnode.errors import DeliveryError
from cemnode.net.entity import application_entity, prompt_tcp

Send = Callable[[Path, str], None]


@contextmanager
def connect(
    own_title: str, title: str, host: str, port: int, sop_classes: Collection[str]
) -> Iterator[Send]:
    """Yields a function that stores one file of a given SOP class. Both raise `DeliveryError`."""
    syntaxes = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
    try:
        association = application_entity(own_title).associate(
            host,
            port,
            [build_context(sop_class, list(syntaxes)) for sop_class in sop_classes],
            title,
            evt_handlers=prompt_tcp(),
        )
    except OSError as error:
        raise DeliveryError(f"cannot reach {host}:{port}: {error}") from error
    if association.is_rejected:
        reply = association.acceptor.primitive
        raise DeliveryError(f"the association was rejected: {reply and reply.reason_str}")
    if not association.is_established and not association.rejected_contexts:
        raise DeliveryError(f"no answer from {host}:{port}")
    try:
        yield lambda path, sop_class: _store(association, path, UID(sop_class))
    finally:
        association.release()


def _store(association: Association, path: Path, sop_class: UID) -> None:
    if sop_class not in {context.abstract_syntax for context in association.accepted_contexts}:
        raise DeliveryError(f"it does not accept {sop_class.name}")
    try:
        status = association.send_c_store(path).get("Status")
    except Exception as error:  # a lost association or a damaged file must not block the rest
        raise DeliveryError(f"the object could not be sent: {error}") from error
    if status is None:
        raise DeliveryError("the connection was lost before it answered")
    if code_to_category(status) not in ("Success", "Warning"):
        raise DeliveryError(f"it answered with status 0x{status:04X}")
