"""Text that OHIF draws on the images once it has loaded a Measurement Report.

It writes nothing of ours beside a box, and shows no statement of a report with marks. It does write
the label of an arrow. So each mark gets an arrow, and so does each statement that a reader needs.
OHIF finds them by the meaning of their code. Its value is private, so that other programs still
find one measurement group per mark.
"""

from collections.abc import Iterator

import numpy as np
from highdicom import sr

from cemnode.reports import codes, wording
from cemnode.reports.codes import PrivateCode, private
from cemnode.reports.marks import Polyline
from cemnode.reports.report import Report
from cemnode.reports.sr.document import CONTAINS, container, tracking_identifier
from cemnode.study.header import Header

ARROW_TOOL = "Cornerstone3DTools@^0.1.0:ArrowAnnotate"
LINE = 0.05  # the height of a line of text, as a share of an image that fills a small window


def build(report: Report) -> Iterator[sr.ContentItem]:
    """The labels of a report that has marks.

    OHIF opens the image of the last one, so the statements come last, on the strongest mark's.
    """
    for mark in report.marks:
        image = report.sources[mark.view.recombined_uid]
        x, top, _, bottom = mark.finding.box
        rows, _ = image.shape
        length = 1.5 * LINE * rows
        tip, tail = (top, top - length) if top > 2 * length else (bottom, bottom + length)
        points = np.array([(x, tip), (x, min(tail, rows))])
        yield _arrow(image, points, wording.mark_label(mark, report.version))

    strongest = report.marks[0]
    image = report.sources[strongest.view.recombined_uid]
    rows, columns = image.shape
    # The upper corner that is further from the mark is mostly air. The viewer's bar is above it.
    left = 0.4 * columns if strongest.finding.box[0] < columns / 2 else 0
    for line, note in enumerate(wording.beside_marks(report.result), 3):
        y = line * LINE * rows
        points = np.array([(left, y), (left + 0.02 * columns, y)])
        yield _arrow(image, points, f"v{report.version} {note}")


def _arrow(image: Header, tip_and_tail: Polyline, text: str) -> sr.ContentItem:
    source = sr.SourceImageForRegion(image.sop_class_uid, image.uid)
    children = [
        tracking_identifier(ARROW_TOOL),
        sr.TextContentItem(codes.COMMENT, text, CONTAINS),
        sr.ImageRegion("POLYLINE", tip_and_tail, source),
    ]
    return container(private(PrivateCode.VIEWER_LABEL), children)
