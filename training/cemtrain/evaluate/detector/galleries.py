"""Pictures of the breasts on which the node's report would have been wrong."""

import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cemtrain.data.dataset import CaseSet
from cemtrain.data.pictures import spacing_of
from cemtrain.evaluate.detector import at_threshold
from cemtrain.evaluate.predictions import Detection
from cemtrain.evaluate.sections import LESION_COLOUR, Section, draw_boxes

MAX_PICTURES = 18
COLUMNS = 6
MARK_COLOUR = "yellow"


def galleries(detections: Sequence[Detection], dataset: CaseSet) -> Iterator[Section]:
    """A section for each kind of error. The detections need thresholds."""
    yield _gallery(
        "Cancers without a mark",
        "Lesions that have a box are blue. The dashed box is the strongest unreported finding.",
        at_threshold.unmarked_cancers(detections),
        dataset,
    )
    if elsewhere := at_threshold.marked_elsewhere(detections):
        yield _gallery(
            "Cancers marked in another place",
            "These count as marked breasts, but no mark (yellow) fits a cancer's box (blue).",
            elsewhere,
            dataset,
        )
    breasts = at_threshold.falsely_marked(detections)
    yield _gallery(
        "False marks",
        "The marked views of breasts without cancer. Marks are yellow, and benign lesions blue.",
        [[view for view in views if view.marks.any()] for views in breasts],
        dataset,
    )


def _gallery(
    title: str, legend: str, breasts: Sequence[Sequence[Detection]], dataset: CaseSet
) -> Section:
    if not breasts:
        return Section(title, "There are none.")
    views = [view for own in breasts for view in own]
    shown = views[:MAX_PICTURES]
    rows = math.ceil(len(shown) / COLUMNS)
    figure = Figure((12, 3.7 * rows), layout="constrained")
    for number, view in enumerate(shown, 1):
        _draw(figure.add_subplot(rows, COLUMNS, number), view, dataset)
    if len(shown) < len(views):
        legend += f" These are the worst {len(shown)} of {len(views)} views."
        legend += " predictions.csv has them all."
    return Section(f"{title}: {len(breasts)} of the breasts", legend, figure=figure)


def _draw(axes: Axes, view: Detection, dataset: CaseSet) -> None:
    case = view.case
    height, width = spacing_of(case, view.shape) or (1, 1)
    axes.imshow(dataset.picture(case.recombined), "gray", vmin=0, vmax=255, aspect=height / width)
    remark = "not assessed" if view.is_refused else f"score {view.score:.3g}"
    if not case.is_located:
        remark += ", no box"
    axes.set_title(f"{case.name}\n{case.pathology}, {remark}", fontsize=8, parse_math=False)
    axes.set_axis_off()
    draw_boxes(axes, view.lesions, LESION_COLOUR)
    draw_boxes(axes, view.boxes[view.marks], MARK_COLOUR)
    if not view.marks.any():
        draw_boxes(axes, view.boxes[:1], "white", "dashed")
