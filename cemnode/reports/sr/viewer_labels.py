"""Text that OHIF draws on the images once it has loaded a Measurement Report.

It writes nothing of ours beside a box, and shows no statement of a report with marks. It does write
the label of an arrow. So each lesion gets an arrow, and so does each statement that readers need.
OHIF finds them by the meaning of their code. Its value is private, so that other programs still
find one measurement group per mark.
"""

from collections.abc import Iterator

import numpy as np
from highdicom import sr
from pydicom import Dataset

from cemnode.reports import codes, wording
from cemnode.reports.codes import PrivateCode, private
from cemnode.reports.marks import Polyline
from cemnode.reports.report import Report
from cemnode.reports.sr import items
from cemnode.study.header import Header

ARROW_TOOL = "Cornerstone3DTools@^0.1.0:ArrowAnnotate"
LINE = 0.05  # the height of a line of text, as a share of an image that fills a small window


def build(report: Report) -> Iterator[Dataset]:
    """The labels of a report that has marks.

    OHIF writes a label to the right of its arrow, or to the left where there is no room. So a
    lesion's arrow runs along the top of its box to the breast's right edge, and no label covers
    its lesion. OHIF opens the image of the last arrow, so the statements come last, on the
    strongest mark's.
    """
    for view in report.result.views:
        frame = report.frame_of(view)
        for shown in report.lesions_on(view):
            left, top, _, _ = shown.box
            points = np.array([(left, top), (frame.left + frame.width, top)])
            yield _arrow(report.sources[view.recombined_uid], points, wording.lesion_label(shown))

    strongest = report.marks[0].view
    image = report.sources[strongest.recombined_uid]
    rows, columns = image.shape
    # The lower corner away from the chest wall is mostly air.
    left = 0 if report.frame_of(strongest).orientation.mirror else 0.55 * columns
    notes = wording.beside_marks(report.result)
    for line, note in enumerate(notes, -len(notes)):
        y = (1 + line * LINE) * rows
        points = np.array([(left, y), (left + 0.02 * columns, y)])
        yield _arrow(image, points, f"v{report.version} {note}")


def _arrow(image: Header, tip_and_tail: Polyline, text: str) -> Dataset:
    source = sr.SourceImageForRegion(image.sop_class_uid, image.uid)
    children = [
        items.tracking_identifier(ARROW_TOOL),
        items.text(codes.COMMENT, text, items.CONTAINS),
        sr.ImageRegion("POLYLINE", tip_and_tail, source),
    ]
    return items.container(private(PrivateCode.VIEWER_LABEL), children)
