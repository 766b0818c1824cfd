"""Attributes that are encoded as they are made, in Explicit VR Little Endian and UTF-8.

Outputs repeat the same few codes, and building and writing them as data sets takes pydicom ten
times as long. Here it encodes each element once. That is remembered, so no name or ID goes in.
"""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from io import BytesIO
from typing import NewType

from pydicom import Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag

CHARACTER_SET, _CODEC = "ISO_IR 192", "UTF8"
_ITEM_TAG = b"\xfe\xff\x00\xe0"

Item = NewType("Item", bytes)  # its elements, in order


def item(**values: Hashable | list[Item]) -> Item:
    """By keyword. A list is a sequence, a tuple several values, and None an absent attribute."""
    present = sorted((tag_for_keyword(k), k, v) for k, v in values.items() if v is not None)
    return Item(
        b"".join(
            _sequence(keyword, value) if isinstance(value, list) else _element(keyword, value)
            for _, keyword, value in present
        )
    )


def include(dataset: Dataset, *parts: Item) -> Dataset:
    """pydicom will write these elements as they are, and parse them only if they are read.

    It then settles no ambiguous VR of the data set's own elements either.
    """
    for part in parts:
        dataset.update(read_dataset(BytesIO(part), is_implicit_VR=False, is_little_endian=True))
    dataset.set_original_encoding(False, True, [_CODEC])
    return dataset


def _sequence(keyword: str, items: Iterable[Item]) -> bytes:
    body = b"".join(_ITEM_TAG + _with_length(each) for each in items)
    return _sequence_head(keyword) + _with_length(body)


def _with_length(body: bytes) -> bytes:
    return len(body).to_bytes(4, "little") + body


@lru_cache
def _sequence_head(keyword: str) -> bytes:
    return _written(RawDataElement(Tag(keyword), "SQ", 0, b"", 0, False, True))[:-4]


@lru_cache(maxsize=2048, typed=True)
def _element(keyword: str, value: Hashable) -> bytes:
    values = list(value) if isinstance(value, tuple) else value
    return _written(DataElement(keyword, dictionary_VR(keyword), values, validation_mode=IGNORE))


def _written(element: DataElement | RawDataElement) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_data_element(buffer, element, [_CODEC])
    return buffer.getvalue()
