"""Content items for the reports' trees.

highdicom makes the items, and they hang in plain data sets: its own content sequences reject
by-reference items. Making and encoding an item takes pydicom about a millisecond, and most items
are the same in every report. Those are therefore kept as pydicom read them back, which it writes
again as they are. Nobody may change an item from here.
"""

from collections.abc import Iterable
from functools import lru_cache

from highdicom import sr
from pydicom import Dataset
from pydicom.charset import convert_encodings
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_dataset

from cemnode.reports import codes
from cemnode.reports.identity import CHARACTER_SET
from cemnode.reports.source import Reference
from cemnode.study.header import Header

Relationship = sr.RelationshipTypeValues
CONTAINS = Relationship.CONTAINS
MODIFIER = Relationship.HAS_CONCEPT_MOD
PROPERTY = Relationship.HAS_PROPERTIES
ACQUISITION = Relationship.HAS_ACQ_CONTEXT
OBSERVATION = Relationship.HAS_OBS_CONTEXT
INFERRED = Relationship.INFERRED_FROM
SELECTED = Relationship.SELECTED_FROM

_ENCODINGS = convert_encodings(CHARACTER_SET)


def node(content: Dataset, children: Iterable[Dataset] = ()) -> Dataset:
    """A copy of a content item, with these children if there are any."""
    copy = Dataset(parent_encoding=_ENCODINGS)
    copy.update(content)
    if children := list(children):
        copy.ContentSequence = children
    keep_encoding(copy)
    return copy


def keep_encoding(parent: Dataset) -> None:
    """Stop pydicom from decoding all that is below `parent` in order to write it."""
    parent.set_original_encoding(False, True, _ENCODINGS)


def encoded(content: Dataset) -> Dataset:
    """A content item as read back from Explicit VR Little Endian, for use in many reports."""
    buffer = DicomBytesIO()
    buffer.is_implicit_VR = False
    buffer.is_little_endian = True
    write_dataset(buffer, content, CHARACTER_SET)
    buffer.seek(0)
    return node(read_dataset(buffer, False, True))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def code(name: sr.CodedConcept, value: sr.CodedConcept, relationship: Relationship) -> Dataset:
    """A CODE item."""
    return encoded(sr.CodeContentItem(name, value, relationship))


@lru_cache(maxsize=64)
def text(name: sr.CodedConcept, value: str, relationship: Relationship) -> Dataset:
    """A TEXT item."""
    return encoded(sr.TextContentItem(name, value, relationship))


@lru_cache(maxsize=64)
def number(
    name: sr.CodedConcept, value: float, unit: sr.CodedConcept, relationship: Relationship
) -> Dataset:
    """A NUM item."""
    return encoded(sr.NumContentItem(name, value, unit, relationship_type=relationship))


def container(
    name: sr.CodedConcept, children: Iterable[Dataset], relationship: Relationship = CONTAINS
) -> Dataset:
    """A CONTAINER item."""
    return node(_empty_container(name, relationship), children)


@lru_cache(maxsize=32)
def _empty_container(name: sr.CodedConcept, relationship: Relationship) -> Dataset:
    return encoded(sr.ContainerContentItem(name, False, relationship_type=relationship))


def image(source: Header | Reference, relationship: Relationship) -> Dataset:
    """An IMAGE item that refers to a source image."""
    return sr.ImageContentItem(
        codes.SOURCE, source.sop_class_uid, source.uid, relationship_type=relationship
    )


def language() -> Dataset:
    """TID 1204: the report is in English."""
    return code(codes.LANGUAGE, codes.ENGLISH, MODIFIER)


def tracking_identifier(name: str) -> Dataset:
    """TID 4108 without a UID."""
    return text(codes.dcm("112039", "Tracking Identifier"), name, OBSERVATION)
