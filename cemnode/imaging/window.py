"""The display pipeline of PS3.3 C.8.11.3.1.2, as one table over all stored values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from cemnode.errors import UnusableImage
from cemnode.study.attributes import items, number, text

WHITE = 255


class LookUpTable(NamedTuple):
    """A VOI or Modality LUT. Values outside its range take its first or last entry."""

    first_value: int  # the value that the first entry is for
    entries: NDArray[np.uint16]
    bits: int  # white is 2**bits - 1


def grey_levels(dataset: Dataset) -> NDArray[np.float32]:
    """The table for `Raster.levels`, indexed by the whole stored word read as unsigned.

    Raises `UnusableImage` if the header has a window or VOI LUT and none is valid.
    """
    values = _stored_values(dataset)
    grey = _windowed(np.asarray(apply_modality_lut(values, dataset), float), dataset)
    if is_inverted(dataset):
        grey = 1 - grey
    return _without_padding(grey * WHITE, values, dataset)


def linear_values(dataset: Dataset) -> NDArray[np.float32]:
    """Like `grey_levels`, but before any window and in the image's own units.

    An inverted image's values are negated, so that higher is always brighter. A VOI LUT that
    comes without a window is applied, as it may be what puts the values on their scale.
    """
    if not first_window(dataset) and voi_table(dataset):
        return grey_levels(dataset)
    values = _stored_values(dataset)
    linear = np.asarray(apply_modality_lut(values, dataset), float)
    return _without_padding(-linear if is_inverted(dataset) else linear, values, dataset)


def is_inverted(dataset: Dataset) -> bool:
    """Whether higher values are shown darker."""
    return (
        text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
        or text(dataset, "PresentationLUTShape") == "INVERSE"
    )


def first_window(dataset: Dataset) -> tuple[float, float] | None:
    """The centre and width of the first window, if they are valid."""
    centre = number(dataset, "WindowCenter")
    width = number(dataset, "WindowWidth")
    return None if centre is None or width is None or width <= 1 else (centre, width)


def voi_table(dataset: Dataset) -> LookUpTable | None:
    """The first VOI LUT, if it is valid, whether or not there is a window too.

    Its depth is that of its largest entry, since equipment declares 16 bits for 12 or 14.
    """
    return _first_table(dataset, "VOILUTSequence")


def modality_table(dataset: Dataset) -> LookUpTable | None:
    """The Modality LUT, if the image has a valid one."""
    return _first_table(dataset, "ModalityLUTSequence")


def _first_table(dataset: Dataset, keyword: str) -> LookUpTable | None:
    tables = items(dataset, keyword)
    if not tables:
        return None
    try:
        count, first_value, _ = map(int, tables[0].LUTDescriptor)
        count = count % 65536 or 65536
        data = tables[0].LUTData
        if isinstance(data, bytes):
            is_big_endian = dataset.original_encoding[1] is False
            word = ">u2" if is_big_endian else "<u2"
            data = np.frombuffer(data, "u1" if len(data) - count in (0, 1) else word)
        entries = np.array(data, ndmin=1).astype(np.uint16)[:count]
    except Exception:  # pydicom converts on first access, and raises many types
        return None
    if len(entries) < count:
        return None
    return LookUpTable(first_value, entries, max(8, int(entries.max()).bit_length()))


def has_window(dataset: Dataset) -> bool:
    """Whether the header has a window or a VOI LUT, valid or not."""
    return any(
        dataset.get(keyword) for keyword in ("WindowCenter", "WindowWidth", "VOILUTSequence")
    )


def _stored_values(dataset: Dataset) -> NDArray[np.int64]:
    """The value that each possible word holds in its stored bits."""
    bits = dataset.BitsStored
    words = np.arange(1 << dataset.BitsAllocated)
    values = (words >> (dataset.get("HighBit", bits - 1) + 1 - bits)) & ((1 << bits) - 1)
    if dataset.PixelRepresentation:
        values -= (values >> (bits - 1)) << bits
    return np.asarray(values)


def _without_padding(
    table: NDArray[np.float64], values: NDArray[np.int64], dataset: Dataset
) -> NDArray[np.float32]:
    result = table.astype(np.float32)
    if (padding := number(dataset, "PixelPaddingValue")) is not None:
        limit = number(dataset, "PixelPaddingRangeLimit")
        low, high = sorted((padding, padding if limit is None else limit))
        result[(values >= low) & (values <= high)] = np.nan
    return result


def _windowed(values: NDArray[np.float64], dataset: Dataset) -> NDArray[np.float64]:
    """Black is 0 and white is 1. Of several windows and tables, the first window is used."""
    if window := first_window(dataset):
        centre, width = window
        match text(dataset, "VOILUTFunction").upper():
            case "SIGMOID":
                return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
            case "LINEAR_EXACT":
                return (values - centre) / width + 0.5
            case "LINEAR" | "":
                return (values - centre + 0.5) / (width - 1) + 0.5
            case _:
                raise UnusableImage("its VOI LUT Function is not a standard one")
    if table := voi_table(dataset):
        indices = np.clip(np.rint(values - table.first_value), 0, len(table.entries) - 1)
        return np.asarray(table.entries[indices.astype(int)] / (2**table.bits - 1))
    if has_window(dataset):
        raise UnusableImage("its window is not valid")
    # The range that could be stored, never the range that was: that would erase the enhancement.
    return (values - values.min()) / np.ptp(values)
