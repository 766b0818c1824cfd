"""The pictures of a detector's evaluation page."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.metrics import roc_curve

from cemtrain.data.dataset import CaseSet
from cemtrain.evaluate.detector.froc import Froc
from cemtrain.evaluate.detector.roc import breast_scores
from cemtrain.evaluate.detector.summary import BOX_KINDS, IOU_SWEEP, subgroups
from cemtrain.evaluate.predictions import MIN_IOU, Detection

WORST = 8


def plots(detections: Sequence[Detection], dataset: CaseSet) -> Iterator[tuple[str, Figure]]:
    """The curves, the worst misses and the worst false alarms, each with its title."""
    groups = {"all": list(detections), **subgroups(detections)}
    figure = Figure((12, 9), layout="constrained")
    (roc, froc), (sweep, shares) = figure.subplots(2, 2)
    for name, group in groups.items():
        truth, scores = breast_scores([group])
        if 0 < truth.sum() < len(truth):
            roc.plot(*roc_curve(truth, scores)[:2], label=name)
        _draw_froc(froc, Froc.of([group]), name)
    for iou in IOU_SWEEP:
        _draw_froc(sweep, Froc.of([detections], iou), f"IoU {iou}")
    if len((overall := Froc.of([detections])).cancers):
        shares.plot(*overall.composition(), label=BOX_KINDS)
    per_image = {"xlabel": "False positives per image", "ylabel": "Sensitivity", "xlim": (0, 1)}
    roc.set(title="ROC, per breast", xlabel="1 - specificity", ylabel="Sensitivity")
    froc.set(title="FROC, per lesion", **per_image)
    sweep.set(title="FROC by required overlap", **per_image)
    shares.set(title="What the boxes are", xlabel="Lesion sensitivity", ylabel="Share of boxes")
    for axes in figure.axes:
        axes.set_ylim(0, 1.02)
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    yield "Curves", figure

    cancers = [d for d in detections if d.case.pathology == "malignant" and len(d.lesions)]
    others = [d for d in detections if d.case.pathology != "malignant" and len(d.scores)]
    legend = "outlined lesions in blue, the three strongest boxes in yellow"
    yield f"Worst misses: {legend}", _gallery(sorted(cancers, key=_weakest_cancer), dataset)
    yield "Worst false alarms", _gallery(sorted(others, key=lambda d: -d.scores[0]), dataset)


def _draw_froc(axes: Axes, froc: Froc, label: str) -> None:
    if len(froc.cancers):
        steps = froc.sensitivities()
        rates = np.arange(len(steps)) / froc.images
        axes.step([*rates, max(1, rates[-1])], [*steps, steps[-1]], where="post", label=label)


def _weakest_cancer(detection: Detection) -> float:
    return float((detection.scores * (detection.overlaps >= MIN_IOU)).max(axis=1, initial=0).min())


def _gallery(detections: Sequence[Detection], dataset: CaseSet) -> Figure:
    figure = Figure((12, 8.5), layout="constrained")
    for number, detection in enumerate(detections[:WORST], 1):
        case = detection.case
        axes = figure.add_subplot(2, WORST // 2, number)
        axes.imshow(dataset.picture(case.recombined), "gray", vmin=0, vmax=255, aspect="auto")
        axes.set_title(f"{case.name}, {case.pathology}", fontsize=10, parse_math=False)
        axes.set_axis_off()
        for boxes, colour in ((detection.lesions, "deepskyblue"), (detection.boxes[:3], "yellow")):
            for x0, y0, x1, y1 in boxes:
                axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=colour))
        for box, score in zip(detection.boxes[:3], detection.scores, strict=False):
            axes.text(box[0], box[1], f"{score:.2f}", color="yellow", va="top")
    return figure
