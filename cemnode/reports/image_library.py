"""Image library entries. highdicom's own fail without pixel spacing, and leave out the view."""

from collections.abc import Iterator, Mapping

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from cemnode.reports import codes
from cemnode.reports.codes import dcm
from cemnode.reports.report import Report

IMAGE_LIBRARY = dcm("111028", "Image Library")


def library_entries(report: Report, sides: Mapping[str, Code]) -> list[sr.ImageContentItem]:
    """One per source, in the order of `report.sources`. Each template has its own `sides`."""
    result = report.result
    view_of: dict[str | None, str] = {omitted.uid: omitted.view for omitted in result.not_assessed}
    for view in result.views:
        view_of[view.recombined_uid] = view_of[view.low_energy_uid] = view.view
    entries = []
    for uid, source in report.sources.items():
        entry = image_item(source, "CONTAINS")
        if context := list(_context(source, view_of[uid], sides)):
            entry.ContentSequence = sr.ContentSequence(context)
        entries.append(entry)
    return entries


def image_item(source: Dataset, relationship: str) -> sr.ImageContentItem:
    name = Code("260753009", "SCT", "Source")
    uids = source.SOPClassUID, source.SOPInstanceUID
    return sr.ImageContentItem(name, *uids, relationship_type=relationship)


def _context(source: Dataset, view: str, sides: Mapping[str, Code]) -> Iterator[sr.ContentItem]:
    related = "HAS ACQ CONTEXT"
    if side := source.get("ImageLaterality"):
        yield sr.CodeContentItem(dcm("111027", "Image Laterality"), sides[side], related)
    if view:
        yield sr.CodeContentItem(codes.IMAGE_VIEW, codes.view_code(view), related)
    if directions := source.get("PatientOrientation"):
        yield sr.TextContentItem(dcm("111044", "Patient Orientation Row"), directions[0], related)
        yield sr.TextContentItem(
            dcm("111043", "Patient Orientation Column"), directions[1], related
        )
    if spacing := source.get("PixelSpacing"):
        names = dcm("111026", "Horizontal Pixel Spacing"), dcm("111066", "Vertical Pixel Spacing")
        for name, value in zip(names, (spacing[1], spacing[0]), strict=True):
            yield sr.NumContentItem(name, float(value), codes.MILLIMETER, relationship_type=related)
