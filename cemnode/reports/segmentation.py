"""The `seg` output: a binary Segmentation of each REC image that has marks.

Other images get none, since an empty one would look the same whether or not it was assessed.
"""

from collections.abc import Iterator

import cv2
import highdicom as hd
import numpy as np
from highdicom import seg
from pydicom import Dataset

from cemnode.analysis.results import ViewResult
from cemnode.reports import codes, wording
from cemnode.reports.codes import dcm, sct
from cemnode.reports.identity import Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.marks import LesionView
from cemnode.reports.render.drawing import YELLOW
from cemnode.reports.report import Report
from cemnode.reports.source import stand_in

FRACTION_BITS = 4  # of the coordinates that OpenCV fills between


def build(report: Report) -> Iterator[Dataset]:
    """One object per marked image, each in a series of its own, with a segment per lesion."""
    for view in report.result.views:
        if view.marks:
            yield _segmentation(report, view)


def _segmentation(report: Report, view: ViewResult) -> Dataset:
    lesions = report.lesions_on(view)
    source = report.sources[view.recombined_uid]
    series = Series.new(report.edition, OutputKind.SEG, view=view.label)
    image = stand_in(source)
    image.Modality = "MG"
    image.LossyImageCompression = "01" if view.lossy else "00"
    output = seg.Segmentation(
        [image],
        np.stack([_mask(shown, source.shape) for shown in lesions], axis=-1)[None],
        seg.SegmentationTypeValues.BINARY,
        [_segment(report, number, shown) for number, shown in enumerate(lesions, 1)],
        content_label="CEMNODE",
        content_description=series.description,
        **series.instance_arguments(1),
    )
    # A mammogram has no plane in the patient. OHIF needs one, and gives such images this.
    (shared,) = output.SharedFunctionalGroupsSequence
    shared.PlaneOrientationSequence = hd.PlaneOrientationSequence("PATIENT", (1, 0, 0, 0, 1, 0))
    shared.PixelMeasuresSequence = [Dataset()]
    if source.spacing_mm:
        shared.PixelMeasuresSequence = hd.PixelMeasuresSequence(source.spacing_mm, None)
    output.ImageLaterality = view.laterality
    output.BodyPartExamined = "BREAST"
    output.ImageComments = wording.as_text(report, limit=wording.MAX_COMMENT_LENGTH)
    return series.sign(output)


def _mask(shown: LesionView, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    for outline in shown.outlines:
        # OpenCV puts whole numbers at the centres of pixels, and DICOM at their corners.
        points = np.rint((outline - 0.5) * 2**FRACTION_BITS).astype(np.int32)
        cv2.fillPoly(mask, [points], 1, shift=FRACTION_BITS)
    return mask


def _segment(report: Report, number: int, shown: LesionView) -> seg.SegmentDescription:
    detector = report.models.detector.manifest
    mark = shown.strongest
    label = wording.lesion_label(shown)
    segment = seg.SegmentDescription(
        number,
        label if shown.is_outlined else f"{label} (box, not outline)",
        segmented_property_category=sct("49755003", "Morphologically Abnormal Structure"),
        segmented_property_type=codes.LESION,
        algorithm_type=seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            detector.name, dcm("123110", "Artificial Intelligence"), detector.version
        ),
        tracking_uid=mark.tracking_uid,
        tracking_id=mark.tracking_id,
        anatomic_regions=[codes.BREAST],
        display_color=hd.color.CIELabColor.from_rgb(*YELLOW),
    )
    segment.SegmentDescription = wording.shortened(
        wording.lesion_summary(mark.lesion), wording.MAX_SHORT_TEXT_LENGTH
    )
    return segment
