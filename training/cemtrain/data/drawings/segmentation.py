"""The segments of a DICOM Segmentation: binary, fractional or a label map."""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from cemnode.study.attributes import items, number, numbers, text
from cemtrain.data.drawings.shapes import MAX_PIXELS, Drawing, trace_mask

UPRIGHT = (1, 0, 0, 0, 1, 0)  # what tools assume for an image that states no orientation


def read_segmentation(segmentation: Dataset, place: str) -> Iterator[Drawing]:
    """A drawing for each segment in each frame. Raises `ValueError` if it cannot be read."""
    canvas = segmentation.Rows, segmentation.Columns
    if np.prod(canvas) * (number(segmentation, "NumberOfFrames") or 1) > MAX_PIXELS:
        raise ValueError(f"it is past the limit of {MAX_PIXELS:,} pixels")
    segments = {each.SegmentNumber: each for each in segmentation.SegmentSequence}
    shared = items(segmentation, "SharedFunctionalGroupsSequence")
    per_frame = items(segmentation, "PerFrameFunctionalGroupsSequence") or [Dataset()]
    for pixels, own in zip(iter_pixels(segmentation), per_frame, strict=True):
        groups = [own, *shared]
        for segment_number, mask in _masks(segmentation, groups, pixels):
            if outlines := trace_mask(mask):
                segment = segments[segment_number]
                yield Drawing(
                    f"{place}, segment {segment_number}",
                    _image_of(segmentation, groups),
                    outlines,
                    _names(segment),
                    canvas,
                    is_automatic=text(segment, "SegmentAlgorithmType") == "AUTOMATIC",
                )


def is_turned(segmentation: Dataset, image: Dataset) -> bool:
    """Whether the segmentation's rows and columns run otherwise than those of `image`."""
    groups = [
        *items(segmentation, "SharedFunctionalGroupsSequence"),
        *items(segmentation, "PerFrameFunctionalGroupsSequence"),
    ]
    wanted = numbers(image, "ImageOrientationPatient") or UPRIGHT
    return any(
        not np.allclose(numbers(plane, "ImageOrientationPatient") or wanted, wanted, atol=0.01)
        for plane in _within(groups, "PlaneOrientationSequence")
    )


def _masks(
    segmentation: Dataset, groups: list[Dataset], frame: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """The number and the pixels of each segment in one frame."""
    if text(segmentation, "SegmentationType") == "LABELMAP":
        for value in np.unique(frame[frame > 0]).tolist():
            yield value, frame == value
    else:
        identification = _within(groups, "SegmentIdentificationSequence")[0]
        half = (number(segmentation, "MaximumFractionalValue") or 1) / 2
        yield identification.ReferencedSegmentNumber, frame >= half


def _within(datasets: list[Dataset], keyword: str) -> list[Dataset]:
    return [item for dataset in datasets for item in items(dataset, keyword)]


def _image_of(segmentation: Dataset, groups: list[Dataset]) -> str:
    """The frame's own source image, or else the only one that the segmentation refers to."""
    sources = (
        _within(_within(groups, "DerivationImageSequence"), "SourceImageSequence")
        or items(segmentation, "SourceImageSequence")
        or _within(items(segmentation, "ReferencedSeriesSequence"), "ReferencedInstanceSequence")
    )
    uids = {text(source, "ReferencedSOPInstanceUID") for source in sources}
    if len(uids) != 1:
        raise ValueError("it does not say which image a frame was drawn on")
    return uids.pop()


def _names(segment: Dataset) -> tuple[str, ...]:
    kinds = [text(c, "CodeMeaning") for c in items(segment, "SegmentedPropertyTypeCodeSequence")]
    return tuple(filter(None, [text(segment, "SegmentLabel"), *kinds]))
