"""A folder of pictures in which lesions are painted on black."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cemtrain.data.drawings.shapes import Drawing, trace_mask
from cemtrain.errors import DataError

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp")
UNUSABLE_SUFFIXES = (".jpg", ".jpeg", ".nii", ".gz", ".nrrd", ".mha", ".npy")
MAX_VALUES = 16  # more are the shades of a soft edge, or no mask at all


def read_masks(folder: Path) -> list[Drawing]:
    """A drawing for each value in each picture. Raises `DataError`.

    Its image is the picture's path within `folder`. Where the pictures use several values, a
    drawing is named after its value, since that must mean something.
    """
    drawings: list[Drawing] = []
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() in UNUSABLE_SUFFIXES:
            raise DataError(f"cannot use {path} as a mask; save it as PNG or TIFF")
        if path.suffix.lower() in MASK_SUFFIXES:
            drawings += _read_mask(path, path.relative_to(folder).as_posix())
    if not drawings:
        raise DataError(f"{folder} holds no PNG, TIFF or BMP mask with a lesion")
    if len({drawing.names for drawing in drawings}) == 1:
        return [replace(drawing, names=()) for drawing in drawings]
    return drawings


def _read_mask(path: Path, name: str) -> Iterator[Drawing]:
    try:
        with Image.open(path) as picture:
            pixels = _values(picture)
    except (OSError, Image.DecompressionBombError) as error:
        raise DataError(f"cannot read the mask {path}: {error}") from error
    values = np.unique(pixels[pixels != 0]).tolist()
    if len(values) > MAX_VALUES:
        raise DataError(f"{path} has {len(values)} shades; a mask has one value for each class")
    for value in values:
        yield Drawing(
            str(path), name, trace_mask(pixels == value), (f"value {value}",), pixels.shape[:2]
        )


def _values(picture: Image.Image) -> NDArray[np.integer]:
    """Grey levels, a palette's indices, or colours as one number each."""
    if len(picture.getbands()) == 1:
        return np.asarray(picture).astype(np.int32)
    red, green, blue, alpha = np.asarray(picture.convert("RGBA"), np.int32).transpose(2, 0, 1)
    is_grey = (red == green) & (green == blue)
    return np.where(is_grey, red, red << 16 | green << 8 | blue) * (alpha > 0)
