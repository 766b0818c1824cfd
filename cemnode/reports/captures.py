"""The `heatmap` output: the summary sheet and each view's sheet as Secondary Captures."""

from collections.abc import Iterator, Sequence

from PIL import Image
from pydicom import Dataset

from cemnode.analysis.view import ViewAnalysis
from cemnode.reports import codes, wording
from cemnode.reports.content import concept
from cemnode.reports.encoding import Item, include, item
from cemnode.reports.identity import Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.render.sheets import summary_sheet, view_sheet, with_note
from cemnode.reports.report import Report
from cemnode.study.header import Header

HEADER_BYTES = 20_000  # set aside for each capture
SMALLEST_READABLE_SCALE = 0.7
MAX_COMMENT_LENGTH = 10_240


def build(report: Report) -> Iterator[Dataset]:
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
    series = Series.new(report, OutputKind.HEATMAP)
    for number, (sheet, views) in enumerate(pages, 1):
        yield series.sign(capture(_shrunk(sheet, scale), _described(report, views, number)), number)


def _scale(sheets: Sequence[Image.Image], budget: float) -> float:
    pixel_bytes = sum(3 * sheet.width * sheet.height for sheet in sheets)
    return ((budget - HEADER_BYTES * len(sheets)) / pixel_bytes) ** 0.5


def _shrunk(sheet: Image.Image, scale: float) -> Image.Image:
    size = int(sheet.width * scale), int(sheet.height * scale)
    return sheet.resize(size, Image.Resampling.LANCZOS) if scale < 1 else sheet


def capture(sheet: Image.Image, description: Item) -> Dataset:
    pixels = item(
        SamplesPerPixel=3,
        PhotometricInterpretation="RGB",
        PlanarConfiguration=0,
        Rows=sheet.height,
        Columns=sheet.width,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
    )
    result = include(Dataset(), pixels, description)
    result.add_new("PixelData", "OB", sheet.tobytes())
    return result


def _described(report: Report, views: Sequence[ViewAnalysis], number: int) -> Item:
    sides = {view.result.laterality for view in views}
    return item(
        ImageType=("DERIVED", "SECONDARY", "OTHER"),
        ConversionType="WSD",
        DateOfSecondaryCapture=report.created.strftime("%Y%m%d"),
        TimeOfSecondaryCapture=report.created.strftime("%H%M%S.%f"),
        PatientOrientation="",  # a sheet of several panels has none
        ImageLaterality=sides.pop() if len(sides) == 1 else "B",
        BodyPartExamined="BREAST",
        BurnedInAnnotation="NO",  # the attribute is about text that identifies the patient
        ImageComments=wording.as_text(report, limit=MAX_COMMENT_LENGTH),
        DerivationDescription="Summary" if number == 1 else views[0].result.label,
        SourceImageSequence=[_source(view.view.recombined) for view in views] or None,
    )


def _source(header: Header) -> Item:
    return item(
        ReferencedSOPClassUID=header.sop_class_uid,
        ReferencedSOPInstanceUID=header.uid,
        PurposeOfReferenceCodeSequence=[concept(codes.SOURCE_FOR_PROCESSING)],
        SpatialLocationsPreserved="NO",
    )
