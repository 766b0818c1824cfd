"""The `heatmap` output: the summary sheet and each view's sheet as Secondary Captures."""

from collections.abc import Sequence
from typing import Any

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset

from cemnode.analysis.models import ViewAnalysis
from cemnode.reports import codes, identity, wording
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.reports.sheets import summary_sheet, view_sheet

MAX_PIXEL_BYTES = 14_800_000  # keeps a study's captures, with their headers, within 15 MB
MAX_COMMENT_LENGTH = 10_240


def build(report: Report) -> list[Dataset]:
    if not report.views:
        return []
    sheets = [summary_sheet(report), *(view_sheet(report, view) for view in report.views)]
    shrink = (MAX_PIXEL_BYTES / sum(3 * sheet.width * sheet.height for sheet in sheets)) ** 0.5
    if shrink < 1:
        sheets = [s.resize((int(s.width * shrink), int(s.height * shrink))) for s in sheets]
    series = identity.series_arguments(report, OutputKind.HEATMAP)
    shown = [report.views, *([view] for view in report.views)]
    return [
        _capture(report, sheet, views, series | {"instance_number": number})
        for number, (sheet, views) in enumerate(zip(sheets, shown, strict=True), 1)
    ]


def _capture(
    report: Report, sheet: Image.Image, views: Sequence[ViewAnalysis], series: dict[str, Any]
) -> Dataset:
    capture = hd.sc.SCImage(
        np.asarray(sheet),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("A", "F"),
        study_instance_uid=report.result.study_instance_uid,
        sop_instance_uid=identity.new_uid(),
        **series,
    )
    # highdicom insists on an orientation, but a sheet of several panels has none.
    capture.PatientOrientation = []
    sides = {view.result.laterality for view in views}
    capture.ImageLaterality = sides.pop() if len(sides) == 1 else "B"
    capture.BodyPartExamined = "BREAST"
    capture.ConversionType = "WSD"
    capture.BurnedInAnnotation = "NO"  # the attribute is about text that identifies the patient
    capture.ImageComments = wording.as_text(report)[:MAX_COMMENT_LENGTH]
    is_summary = series["instance_number"] == 1
    capture.DerivationDescription = "Summary" if is_summary else views[0].result.label
    capture.SourceImageSequence = [_source(report, view.result.recombined_uid) for view in views]
    return identity.sign(capture, report)


def _source(report: Report, uid: str) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = report.sources[uid].SOPClassUID, uid
    purpose = hd.sr.CodedConcept.from_code(codes.SOURCE_FOR_PROCESSING)
    item.PurposeOfReferenceCodeSequence = [purpose]
    item.SpatialLocationsPreserved = "NO"
    return item
