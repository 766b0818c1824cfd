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

    OHIF opens the image of the last one, so the statements come last, on the strongest mark's.
    """
    for shown in (each for view in report.result.views for each in report.lesions_on(view)):
        image = report.sources[shown.strongest.view.recombined_uid]
        x, top, _, bottom = shown.box
        rows, _ = image.shape
        length = 1.5 * LINE * rows
        tip, tail = (top, top - length) if top > 2 * length else (bottom, bottom + length)
        points = np.array([(x, tip), (x, min(tail, rows))])
        yield _arrow(image, points, wording.lesion_label(shown, report.version))

    strongest = report.marks[0].view
    image = report.sources[strongest.recombined_uid]
    rows, columns = image.shape
    # The lower corner away from the chest wall is mostly air. Text runs to the right of its arrow.
    (frame,) = (view.frame for view in report.views if view.result.label == strongest.label)
    left = 0 if frame.orientation.mirror else 0.55 * columns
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
