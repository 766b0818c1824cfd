"""The entries of a report's image library."""

from collections.abc import Iterator, Mapping

from cemnode.reports import codes, content
from cemnode.reports.codes import Code, dcm
from cemnode.reports.content import ACQUISITION, CONTAINS
from cemnode.reports.encoding import Item
from cemnode.reports.report import Report
from cemnode.reports.source import valid_orientation
from cemnode.study.header import Header

IMAGE_LIBRARY = dcm("111028", "Image Library")


def library_entries(report: Report, name: Code | None, sides: Mapping[str, Code]) -> list[Item]:
    """In the order of `report.sources`. Each template has its own `name` and `sides`."""
    return [
        content.image(CONTAINS, name, header, _context(header, sides))
        for header in report.sources.values()
    ]


def _context(header: Header, sides: Mapping[str, Code]) -> Iterator[Item]:
    if side := header.position.laterality:
        yield content.coded(ACQUISITION, dcm("111027", "Image Laterality"), sides[side])
    if view := header.position.view:
        yield content.coded(ACQUISITION, codes.IMAGE_VIEW, codes.view_code(view))
    if directions := valid_orientation(header):
        yield content.text(ACQUISITION, dcm("111044", "Patient Orientation Row"), directions[0])
        yield content.text(ACQUISITION, dcm("111043", "Patient Orientation Column"), directions[1])
    if spacing := header.spacing_mm:
        names = dcm("111026", "Horizontal Pixel Spacing"), dcm("111066", "Vertical Pixel Spacing")
        for name, value in zip(names, spacing[::-1], strict=True):
            yield content.number(ACQUISITION, name, value, codes.MILLIMETER)
