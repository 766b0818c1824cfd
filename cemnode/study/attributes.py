"""Attribute values from headers that may be garbled. What cannot be read counts as absent."""

import math

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence

from cemnode.study.charsets import register_character_sets

register_character_sets()  # here, since every header is read through this module


def _value(dataset: Dataset, keyword: str) -> object:
    try:
        return dataset.get(keyword)
    except Exception:  # pydicom converts on first access, and raises many types
        return None


def texts(dataset: Dataset, keyword: str) -> tuple[str, ...]:
    """All values, without padding. Binary values and sequences give none."""
    value = _value(dataset, keyword)
    if value is None or value == "" or isinstance(value, bytes | Sequence):
        return ()
    values = value if isinstance(value, MultiValue | list) else [value]
    return tuple(str(item).replace("\0", "").strip() for item in values)


def text(dataset: Dataset, keyword: str) -> str:
    """The first value, or an empty string."""
    return next(iter(texts(dataset, keyword)), "")


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """All values, or none unless each is a finite number."""
    try:
        values = tuple(map(float, texts(dataset, keyword)))
    except ValueError:
        return ()
    return values if all(map(math.isfinite, values)) else ()


def number(dataset: Dataset, keyword: str) -> float | None:
    """The first of `numbers`, if there is one."""
    return next(iter(numbers(dataset, keyword)), None)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """The items of a sequence."""
    value = _value(dataset, keyword)
    return list(value) if isinstance(value, Sequence) else []
