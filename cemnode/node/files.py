"""DICOM files as the pipeline sees them: a path and a parsed header."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from pydicom.tag import Tag

from cemnode.errors import UnreadableObject
from cemnode.study.header import Header
from cemnode.study.roles import SiteRule


@dataclass(frozen=True)
class ImageFile:
    path: Path
    header: Header

    @classmethod
    def read(cls, path: Path, rules: Sequence[SiteRule] = ()) -> "ImageFile":
        attributes = read_attributes(path)
        header = Header.from_dataset(attributes, rules)
        # A file that ends in its Study Instance UID would invent a study.
        ends_early = max(attributes.keys(), default=0) <= Tag("StudyInstanceUID")
        if ends_early or not (header.study_uid and header.uid):
            raise UnreadableObject("no Study or SOP Instance UID: truncated, or not of a study")
        return cls(path, header)


def read_attributes(path: Path) -> Dataset:
    try:
        return dcmread(path, stop_before_pixels=True, defer_size="1 MB")
    except InvalidDicomError as error:
        raise UnreadableObject("not a DICOM file") from error
    except Exception as error:  # damaged files make the parser raise anything
        cause = getattr(error, "strerror", None) or "it is damaged or truncated"
        raise UnreadableObject(f"the header cannot be read: {cause}") from error
