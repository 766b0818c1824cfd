"""A detector's curves: figures 1, 2, 5 and 7 of Jailin et al."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cemnode.evaluation.roc import curve
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.detector.froc import Froc
from cemtrain.evaluate.detector.summary import BOX_KINDS, IOU_SWEEP, subgroups
from cemtrain.evaluate.predictions import Detection
from cemtrain.pages import Table

BOX_COLOURS = ("tab:red", "tab:orange", "black")
THIN = {"linewidth": 0.8, "alpha": 0.7}


def curves(
    detections: Sequence[Detection],
    members: Mapping[str, Sequence[Detection]],
    other: Sequence[Detection],
    radiologists: Table,
) -> Figure:
    """`other` is a model to compare with, and `radiologists` a table of `at_threshold`."""
    figure = Figure((12, 13), layout="constrained")
    (whole_roc, whole_froc), (group_roc, group_froc), (shares, sweep) = figure.subplots(3, 2)
    _draw_both(whole_roc, whole_froc, detections, label="this model", color="black", linewidth=2)
    _draw_both(whole_roc, whole_froc, other, label="the other", color="tab:red", linewidth=2)
    for name, member in members.items():
        _draw_both(whole_roc, whole_froc, member, label=name, **THIN)
        _draw_shares(shares, member, [None] * len(BOX_KINDS), **THIN)
    _draw_shares(shares, detections, BOX_KINDS, linewidth=2)
    _draw_operating_points(whole_roc, detections, radiologists)
    for number, (name, group) in enumerate(subgroups(detections).items()):
        _draw_both(group_roc, group_froc, group, label=name, color=f"C{number}")
    for iou in IOU_SWEEP:
        _draw_froc(sweep, Froc.of([detections], iou), label=f"IoU {iou}")

    per_breast = {"xlabel": "1 - specificity", "ylabel": "Breast sensitivity"}
    per_image = {"xlabel": "False positives per image", "ylabel": "Lesion sensitivity"}
    whole_roc.set(title="ROC, per breast", **per_breast)
    whole_froc.set(title="FROC, per lesion", **per_image)
    group_roc.set(title="ROC by BPE and scanner", **per_breast)
    group_froc.set(title="FROC by BPE and scanner", **per_image)
    shares.set(title="What the boxes are", xlabel="Lesion sensitivity", ylabel="Share of boxes")
    sweep.set(title="FROC by required overlap", **per_image)
    for axes in figure.axes:
        axes.set(xlim=(-0.01, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        if axes.lines:
            for text in axes.legend(fontsize=9).get_texts():
                text.set_parse_math(False)  # a scanner's name may hold a dollar sign
        else:
            axes.text(0.5, 0.5, "The labels do not allow this curve", ha="center")
    return figure


def _draw_both(
    per_breast: Axes, per_lesion: Axes, detections: Sequence[Detection], **style: Any
) -> None:
    truth, scores = roc.breast_scores([detections])
    if 0 < truth.sum() < len(truth):
        per_breast.plot(*curve(truth, scores), **style)
    _draw_froc(per_lesion, Froc.of([detections]), **style)


def _draw_froc(axes: Axes, froc: Froc, **style: Any) -> None:
    if len(froc.cancers):
        steps = froc.sensitivities()
        rates = np.arange(len(steps)) / froc.images
        axes.step([*rates, max(1, rates[-1])], [*steps, steps[-1]], where="post", **style)


def _draw_shares(
    axes: Axes, detections: Sequence[Detection], labels: Sequence[str | None], **style: Any
) -> None:
    if len((froc := Froc.of([detections])).cancers):
        sensitivity, shares = froc.composition()
        for share, colour, label in zip(shares.T, BOX_COLOURS, labels, strict=True):
            axes.plot(sensitivity, share, color=colour, label=label, **style)


def _draw_operating_points(
    axes: Axes, detections: Sequence[Detection], radiologists: Table
) -> None:
    if not axes.lines:
        return
    if detections[0].threshold is not None:
        point = 1 - roc.specificity([detections]), roc.sensitivity([detections])
        axes.plot(*point, "k*", markersize=14, label="at the threshold")
    for (name, row), marker in zip(radiologists.items(), "osD", strict=False):
        specificity = row["Specificity"]["value"]
        if specificity is not None and row["Sensitivity"]["value"] is not None:
            axes.plot(1 - specificity, row["Sensitivity"]["value"], f"g{marker}", label=name)
