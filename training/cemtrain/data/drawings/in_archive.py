"""What people drew in the reports and segmentations that lie among an archive's images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydicom import Dataset, dcmread, uid

from cemnode.pipeline.acceptance import with_notes_applied
from cemnode.pipeline.files import ImageFile, read_attributes
from cemnode.study.attributes import items, text
from cemnode.study.header import PRODUCT
from cemtrain.data.drawings.segmentation import is_turned, read_segmentation
from cemtrain.data.drawings.shapes import Drawing
from cemtrain.data.drawings.structured_report import read_report

MAX_BYTES = 200_000_000
_REPORTS = (uid.EnhancedSRStorage, uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage)
_SEGMENTATIONS = (uid.SegmentationStorage, "1.2.840.10008.5.1.4.1.1.66.7")  # and label maps


@dataclass
class StudyDrawings:
    """One study's drawings, a sentence for each file that cannot be used, and what was left out."""

    drawings: list[Drawing] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)


def read_study_drawings(files: Sequence[ImageFile]) -> StudyDrawings:
    """Programs' marks are left out, and so are objects that were rejected or replaced."""
    study = StudyDrawings()
    images = {file.header.uid: file for file in files if file.header.is_cem}
    by_object: dict[str, list[Drawing]] = {}
    marks = []
    replaced = set()
    for file in with_notes_applied(files):
        if file.header.sop_class_uid not in (*_REPORTS, *_SEGMENTATIONS):
            continue
        try:
            dataset, drawings = _read(file, images)
        except Exception as error:  # damaged files make the parser and the decoders raise anything
            if not _is_the_nodes(read_attributes(file.path)):
                study.problems.append(f"{file.path}: cannot read its drawings: {error}")
            continue
        if _is_the_nodes(dataset):
            marks += drawings
        elif not file.header.is_rejected:
            by_object[file.header.uid] = drawings
            replaced |= _predecessors(dataset)
    for object_uid, drawings in by_object.items():
        for drawing in drawings:
            if object_uid in replaced:
                study.left_out["drawings in objects that a later one replaces"] += 1
            elif drawing.is_automatic or any(_is_copy(drawing, mark) for mark in marks):
                study.left_out["marks that a program made"] += 1
            elif not drawing.outlines:
                study.left_out["lines and points, which enclose no lesion"] += 1
            else:
                study.drawings.append(drawing)
    return study


def _read(file: ImageFile, images: dict[str, ImageFile]) -> tuple[Dataset, list[Drawing]]:
    if file.path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is past the limit of {MAX_BYTES // 10**6} MB")
    dataset = dcmread(file.path)
    if file.header.sop_class_uid in _REPORTS:
        return dataset, list(read_report(dataset, str(file.path)))
    drawings = list(read_segmentation(dataset, str(file.path)))
    for image in images.keys() & {drawing.image for drawing in drawings}:
        if is_turned(dataset, read_attributes(images[image].path)):
            raise ValueError("it is turned or mirrored against its image")
    return dataset, drawings


def _is_the_nodes(dataset: Dataset) -> bool:
    return text(dataset, "ManufacturerModelName") == PRODUCT


def _is_copy(drawing: Drawing, mark: Drawing) -> bool:
    """A viewer saves the marks that it has loaded as its own, whether anyone looked or not."""
    label = max(mark.names, key=len, default=None)  # the others are codes such as Lesion
    return drawing.image == mark.image and label in drawing.names


def _predecessors(dataset: Dataset) -> set[str]:
    return {
        text(each, "ReferencedSOPInstanceUID")
        for study in items(dataset, "PredecessorDocumentsSequence")
        for series in items(study, "ReferencedSeriesSequence")
        for each in items(series, "ReferencedSOPSequence")
    }
