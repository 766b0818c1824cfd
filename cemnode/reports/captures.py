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
from cemnode.reports.sheets import summary_sheet, view_sheet, with_note

HEADER_BYTES = 20_000  # set aside for each capture
SMALLEST_READABLE_SCALE = 0.7
MAX_COMMENT_LENGTH = 10_240


def build(report: Report) -> list[Dataset]:
    """Sheets shrink to fit the size limit. If that would blur their text, the quietest go."""
    budget, summary = report.heatmap_megabytes * 1e6, summary_sheet(report)
    sheets: dict[str, Image.Image] = {}
    for view in sorted(report.views, key=lambda view: -view.result.score):
        sheet = view_sheet(report, view)
        if _scale([summary, *sheets.values(), sheet], budget) < SMALLEST_READABLE_SCALE:
            break
        sheets[view.result.label] = sheet
    if left_out := [v.result.label for v in report.views if v.result.label not in sheets]:
        summary = with_note(summary, f"No heat map, to limit the size: {', '.join(left_out)}")

    pages = [(summary, report.views)]
    pages += [(sheets[v.result.label], [v]) for v in report.views if v.result.label in sheets]
    scale = _scale([sheet for sheet, _ in pages], budget)
    series = identity.series_arguments(report, OutputKind.HEATMAP)
    return [
        _capture(report, _shrunk(sheet, scale), views, series | {"instance_number": number})
        for number, (sheet, views) in enumerate(pages, 1)
    ]


def _scale(sheets: Sequence[Image.Image], budget: float) -> float:
    pixel_bytes = sum(3 * sheet.width * sheet.height for sheet in sheets)
    return ((budget - HEADER_BYTES * len(sheets)) / pixel_bytes) ** 0.5


def _shrunk(sheet: Image.Image, scale: float) -> Image.Image:
    size = int(sheet.width * scale), int(sheet.height * scale)
    return sheet.resize(size, Image.Resampling.LANCZOS) if scale < 1 else sheet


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
    capture.ImageComments = wording.as_text(report, limit=MAX_COMMENT_LENGTH)
    is_summary = series["instance_number"] == 1
    capture.DerivationDescription = "Summary" if is_summary else views[0].result.label
    if sources := [_source(report, view.result.recombined_uid) for view in views]:
        capture.SourceImageSequence = sources
    return identity.sign(capture, report, OutputKind.HEATMAP)


def _source(report: Report, uid: str) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = report.sources[uid].SOPClassUID, uid
    purpose = hd.sr.CodedConcept.from_code(codes.SOURCE_FOR_PROCESSING)
    item.PurposeOfReferenceCodeSequence = [purpose]
    item.SpatialLocationsPreserved = "NO"
    return item
