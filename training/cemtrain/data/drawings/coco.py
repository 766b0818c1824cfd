"""The annotations of a COCO file: polygons, run-length masks and boxes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat, PositiveInt, ValidationError

from cemnode.evaluation.sheets.diagnoses import read_diagnosis
from cemnode.evaluation.sheets.headings import Field, field_of
from cemnode.settings_file import describe
from cemtrain.data.dataset import Polygon
from cemtrain.data.drawings.shapes import MAX_PIXELS, Drawing, rectangle, simplified, trace_mask
from cemtrain.errors import DataError

MAX_BYTES = 200_000_000


class _Image(BaseModel):
    id: int | str
    file_name: str
    height: PositiveInt | None = None
    width: PositiveInt | None = None


class _Category(BaseModel):
    id: int | str
    name: str


class _RunLengths(BaseModel):
    size: tuple[PositiveInt, PositiveInt]
    counts: list[int] | str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str | None = None
    segmentation: list[list[FiniteFloat]] | _RunLengths | None = None
    bbox: list[FiniteFloat] = []
    attributes: dict[str, Any] = {}


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def read_coco(path: Path) -> list[Drawing]:
    """A drawing for each annotation. Raises `DataError`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB")
        coco = _Coco.model_validate_json(path.read_text("utf-8-sig"))
    except ValidationError as error:
        raise DataError(f"{path} is no COCO file: {describe(error)[:300]}") from error
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"cannot read {path}: {error}") from error
    images = {image.id: image for image in coco.images}
    categories = {category.id: [category.name] for category in coco.categories}
    drawings = []
    for number, annotation in enumerate(coco.annotations, 1):
        place = f"{path.name}, annotation {number}"
        try:
            image = images[annotation.image_id]
            names = [] if annotation.category_id is None else categories[annotation.category_id]
            outlines = _outlines(annotation)
        except KeyError as error:
            raise DataError(f"{place}: the file lists no image or category {error}") from error
        except ValueError as error:
            raise DataError(f"{place}: its shape cannot be read: {error}") from error
        drawings.append(
            Drawing(
                place,
                image.file_name,
                outlines,
                (*names, *_stated(annotation.attributes)),
                (image.height, image.width) if image.height and image.width else None,
            )
        )
    return drawings


def _stated(attributes: dict[str, Any]) -> Iterator[str]:
    """CVAT's attributes as names. One that is not understood then stops the import."""
    for key, value in attributes.items():
        if value is True and read_diagnosis(key):
            yield key
        elif value and isinstance(value, str):
            is_name = field_of(key) in (Field.PATHOLOGY, Field.LESION_TYPE)
            yield value if is_name else f"{key} {value}"


def _outlines(annotation: _Annotation) -> list[Polygon]:
    if isinstance(annotation.segmentation, _RunLengths):
        return trace_mask(_mask(annotation.segmentation))
    if annotation.segmentation:
        if min(map(len, annotation.segmentation)) < 6:
            raise ValueError("a polygon needs three points")
        return list(map(simplified, annotation.segmentation))
    if annotation.attributes.get("rotation"):
        raise ValueError("a rotated box needs to be exported as a polygon")
    x, y, width, height = annotation.bbox
    return [rectangle(x, y, x + width, y + height)]


def _mask(encoded: _RunLengths) -> NDArray[np.bool_]:
    """Runs go down the columns, and start with the background."""
    rows, columns = encoded.size
    runs = _unpacked(encoded.counts) if isinstance(encoded.counts, str) else encoded.counts
    if min(runs, default=0) < 0 or not sum(runs) == rows * columns <= MAX_PIXELS:
        raise ValueError("its run lengths do not fit its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(columns, rows).T.copy()


def _unpacked(text: str) -> list[int]:
    """Each character holds five bits of a signed number, and a sixth if more of it follow."""
    runs: list[int] = []
    groups: list[int] = []
    for character in text:
        bits = ord(character) - ord("0")
        groups.append(bits & 0b11111)
        if len(groups) > 7:
            raise ValueError("a run is too long")
        if not bits & 0b100000:
            run = sum(group << 5 * place for place, group in enumerate(groups))
            if bits & 0b10000:
                run -= 1 << 5 * len(groups)
            # From the fourth on, a run is given as a difference from the last one of its kind.
            runs.append(run + runs[-2] if len(runs) > 2 else run)
            groups = []
    return runs
