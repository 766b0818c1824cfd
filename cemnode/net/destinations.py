"""A destination is reached by DICOM or by DICOMweb, behind one interface."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from cemnode.config import Destination
from cemnode.net.sender import DicomSender, Send


class Sender(Protocol):
    """Failures are `Unreachable`, or a plain `DeliveryError` when they concern one object."""

    def connect(self, sop_classes: Collection[str]) -> AbstractContextManager[Send]: ...

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]: ...

    def interrupt(self) -> None: ...


def sender_for(own_title: str, to: Destination) -> Sender:
    return DicomSender(own_title, to)
