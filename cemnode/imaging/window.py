"""The display pipeline of PS3.3 C.8.11.3.1.2, as one table over all stored values."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from cemnode.errors import UnusableImage
from cemnode.study.attributes import number, text

WHITE = 255


def grey_levels(dataset: Dataset) -> NDArray[np.float32]:
    """See `Raster.levels`. The table is indexed by the whole stored word, read as unsigned."""
    bits = dataset.BitsStored
    words = np.arange(1 << dataset.BitsAllocated)
    values = (words >> (dataset.get("HighBit", bits - 1) + 1 - bits)) & ((1 << bits) - 1)
    if dataset.PixelRepresentation:
        values -= (values >> (bits - 1)) << bits

    grey = _windowed(np.asarray(apply_modality_lut(values, dataset), float), dataset)
    if is_inverted(dataset):
        grey = 1 - grey
    levels = (grey * WHITE).astype(np.float32)

    if (padding := number(dataset, "PixelPaddingValue")) is not None:
        limit = number(dataset, "PixelPaddingRangeLimit")
        low, high = sorted((padding, padding if limit is None else limit))
        levels[(values >= low) & (values <= high)] = np.nan
    return levels


def is_inverted(dataset: Dataset) -> bool:
    return (
        text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
        or text(dataset, "PresentationLUTShape") == "INVERSE"
    )


def first_window(dataset: Dataset) -> tuple[float, float] | None:
    """Its centre and width, if they are valid."""
    centre, width = number(dataset, "WindowCenter"), number(dataset, "WindowWidth")
    return None if centre is None or width is None or width <= 1 else (centre, width)


def has_window(dataset: Dataset) -> bool:
    return any(
        dataset.get(keyword) for keyword in ("WindowCenter", "WindowWidth", "VOILUTSequence")
    )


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
    if dataset.get("VOILUTSequence"):
        return _through_table(values, dataset.VOILUTSequence[0], dataset)
    if has_window(dataset):
        raise UnusableImage("its window is not valid")
    # The range that could be stored, never the range that was: that would erase the enhancement.
    return (values - values.min()) / np.ptp(values)


def _through_table(
    values: NDArray[np.float64], item: Dataset, dataset: Dataset
) -> NDArray[np.float64]:
    count, first, bits = item.LUTDescriptor
    count = count % 65536 or 65536
    data = item.LUTData
    if isinstance(data, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        data = np.frombuffer(data, "u1" if len(data) < 2 * count else f"{order}u2")
    table = np.asarray(data, float)[:count] / ((1 << bits) - 1)
    return table[np.clip(np.rint(values - first), 0, count - 1).astype(int)]
