"""The regions of a DICOM measurement report, as OHIF, highdicom and others write them."""

from collections.abc import Iterator

import cv2
import numpy as np
from pydicom import Dataset

from cemnode.evaluation.sheets.diagnoses import read_diagnosis
from cemnode.evaluation.sheets.headings import Field, field_of
from cemnode.study.attributes import items, numbers, text
from cemtrain.data.dataset import Polygon
from cemtrain.data.drawings.shapes import Drawing, as_polygon, ellipse, simplified

_CONTENT = "ContentSequence"
_MEASUREMENT_GROUP = "125007"
_ALGORITHM_NAME = "111001"
_TRACKING_IDENTIFIER = "112039"
_AREA = ("42798000", "G-A166")
_FREE_TEXT = "CORNERSTONEFREETEXT"  # Older OHIF puts a label into a code with this value
_NAMING = ("121071", "121106")  # Finding, Comment


def read_report(report: Dataset, place: str) -> Iterator[Drawing]:
    """A drawing for each measurement group and image."""
    groups = [item for item in _below(report) if _concept(item) == _MEASUREMENT_GROUP]
    for number, group in enumerate(groups, 1):
        content = list(_below(group))
        has_area = any(_concept(item) in _AREA for item in content)
        outlines: dict[str, list[Polygon]] = {}
        for item in content:
            if text(item, "ValueType") in ("SCOORD", "SCOORD3D"):
                own = outlines.setdefault(_image_of(item, report), [])
                # Each measurement of a region may repeat it.
                if (outline := _outline(item, has_area)) and outline not in own:
                    own.append(outline)
        is_automatic = any(_concept(item) == _ALGORITHM_NAME for item in items(group, _CONTENT))
        names = tuple(_names(group))
        for image, own in outlines.items():
            yield Drawing(f"{place}, measurement {number}", image, own, names, None, is_automatic)


def _below(item: Dataset) -> Iterator[Dataset]:
    for child in items(item, _CONTENT):
        yield child
        yield from _below(child)


def _concept(item: Dataset) -> str:
    return "".join(text(code, "CodeValue") for code in items(item, "ConceptNameCodeSequence"))


def _names(group: Dataset) -> Iterator[str]:
    """What names the finding, or is given as its pathology."""
    for item in items(group, _CONTENT):
        codes = items(item, "ConceptCodeSequence")
        name = text(codes[0], "CodeMeaning") if codes else text(item, "TextValue")
        is_label = any(text(code, "CodeValue") == _FREE_TEXT for code in codes)
        is_label |= _concept(item) in _NAMING
        for concept in items(item, "ConceptNameCodeSequence"):
            is_label |= field_of(text(concept, "CodeMeaning")) is Field.PATHOLOGY
        if _concept(item) == _TRACKING_IDENTIFIER:  # most tools put a name of their own there
            is_label = bool(read_diagnosis(name.rstrip("0123456789 _")))
        if name and is_label:
            yield name


def _image_of(coordinates: Dataset, report: Dataset) -> str:
    for item in items(coordinates, _CONTENT):
        if path := numbers(item, "ReferencedContentItemIdentifier"):
            item = report
            for position in path[1:]:
                item = items(item, _CONTENT)[int(position) - 1]
        for reference in items(item, "ReferencedSOPSequence"):
            return text(reference, "ReferencedSOPInstanceUID")
    return ""


def _outline(item: Dataset, has_area: bool) -> Polygon:
    """Empty for what encloses nothing, such as a length or an angle."""
    if text(item, "ValueType") == "SCOORD3D":
        return []
    points = np.reshape(numbers(item, "GraphicData"), (-1, 2))
    match text(item, "GraphicType"):
        case "CIRCLE":
            radius = float(np.linalg.norm(points[1] - points[0]))
            return ellipse(points[0], radius * np.eye(2))
        case "ELLIPSE":
            return ellipse(points.mean(axis=0), (points[1::2] - points[::2]) / 2)
        case "POLYLINE" | "POLYGON" if len(points) > 2:
            if not (has_area or np.allclose(points[0], points[-1], atol=1)):
                return []
            if len(np.unique(points, axis=0)) == 4:  # some viewers list corners row by row
                return as_polygon(cv2.convexHull(points.astype(np.float32)))
            return simplified(points)
    return []
