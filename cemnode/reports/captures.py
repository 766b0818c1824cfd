"""The `heatmap` output: the summary sheet and each view's sheet as Secondary Captures."""

from collections.abc import Iterator, Sequence

import cv2
import highdicom as hd
import numpy as np
from pydicom import Dataset

from cemnode.reports import codes, wording
from cemnode.reports.identity import Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.render.layout import Block, Rgb
from cemnode.reports.render.sheets import with_margins, with_note
from cemnode.reports.render.summary_sheet import summary_sheet
from cemnode.reports.render.view_sheet import view_sheet
from cemnode.reports.report import Report
from cemnode.reports.source import item
from cemnode.study.header import Header

HEADER_BYTES = 20_000  # set aside for each capture
SMALLEST_READABLE_SCALE = 0.7


def build(report: Report) -> Iterator[Dataset]:
    """The summary, then one capture per view, all within the report's size limit.

    Sheets shrink to fit. Where that would blur their text, the views with the lowest scores are
    left out, and the summary says so.
    """
    budget = report.heatmap_megabytes * 1e6
    summary = summary_sheet(report)
    first = with_margins(summary)
    sheets: dict[str, Block] = {}
    for view in sorted(report.views, key=lambda view: -view.result.score):
        sheet = with_margins(view_sheet(report, view))
        if _scale([first, *sheets.values(), sheet], budget) < SMALLEST_READABLE_SCALE:
            break
        sheets[view.result.label] = sheet
    if left_out := [v.result.label for v in report.views if v.result.label not in sheets]:
        note = f"No heat map, to limit the size: {', '.join(left_out)}"
        first = with_margins(with_note(summary, note))

    pages = [(first, report.views)]
    pages += [(sheets[v.result.label], [v]) for v in report.views if v.result.label in sheets]
    scale = _scale([sheet for sheet, _ in pages], budget)
    series = Series.new(report.edition, OutputKind.HEATMAP)
    comments = wording.as_text(report, limit=wording.MAX_COMMENT_LENGTH)
    for number, (sheet, views) in enumerate(pages, 1):
        output = capture(series, number, _shrunk(sheet, scale), [v.view.recombined for v in views])
        output.ImageComments = comments
        output.DerivationDescription = "Summary" if number == 1 else views[0].result.label
        yield output


def _scale(sheets: Sequence[Block], budget: float) -> float:
    pixel_bytes = sum(3 * sheet.width * sheet.height for sheet in sheets)
    return ((budget - HEADER_BYTES * len(sheets)) / pixel_bytes) ** 0.5


def _shrunk(sheet: Block, scale: float) -> Rgb:
    if scale >= 1:
        return sheet.drawn()
    size = int(sheet.width * scale), int(sheet.height * scale)
    return np.asarray(cv2.resize(sheet.drawn(), size, interpolation=cv2.INTER_CUBIC), np.uint8)


def capture(series: Series, number: int, sheet: Rgb, images: Sequence[Header]) -> Dataset:
    """An RGB `sheet` that shows `images`, as object `number` of `series`."""
    output = hd.sc.SCImage(
        sheet,
        photometric_interpretation="RGB",
        coordinate_system="PATIENT",
        patient_orientation=("A", "F"),
        study_instance_uid=series.edition.study_uid,
        **series.instance_arguments(number),
    )
    # highdicom insists on an orientation, but a sheet of several panels has none.
    output.PatientOrientation = []
    sides = {image.position.laterality for image in images}
    output.ImageLaterality = sides.pop() if len(sides) == 1 else "B"
    output.BodyPartExamined = "BREAST"
    output.ConversionType = "WSD"
    output.BurnedInAnnotation = "NO"  # the attribute is about text that identifies the patient
    if images:
        output.SourceImageSequence = [_source(image) for image in images]
    return series.sign(output)


def _source(header: Header) -> Dataset:
    return item(
        ReferencedSOPClassUID=header.sop_class_uid,
        ReferencedSOPInstanceUID=header.uid,
        PurposeOfReferenceCodeSequence=[codes.SOURCE_FOR_PROCESSING],
        SpatialLocationsPreserved="NO",
    )
