"""The figures of a detector, overall and by subgroup."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from cemnode.evaluation.agreement import HIGH
from cemtrain.data.dataset import Descriptor
from cemtrain.evaluate.detector import froc, marks, roc
from cemtrain.evaluate.detector.froc import Froc
from cemtrain.evaluate.figures import TITLES
from cemtrain.evaluate.measures import Measure, Resampled, Share
from cemtrain.evaluate.predictions import Detection
from cemtrain.pages import Table

IOU_SWEEP = (0.01, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)  # Jailin et al. go up to 0.3
BOX_KINDS = ("cancer", "biopsied benign", "other")
# These need no threshold.
MEASURES: dict[str, Measure] = {
    "breast_auroc": roc.auroc,
    "auroc_against_benign": roc.auroc_against_benign,
    "specificity_at_90": roc.specificity_at_target,
    "sensitivity_at_74.4": roc.sensitivity_at_published,
    "aufroc_0.3": froc.aufroc,
    "false_positives_at_90": froc.false_positives_at_target,
    "mean_iou": froc.mean_iou,
}
MEASURES_OF_MARKS: dict[str, Measure] = {
    "sensitivity": roc.sensitivity,
    "specificity": roc.specificity,
    "further_foci_marked": Share(marks.further_foci),
    "outline_dice": Resampled(marks.outline_dice),
}


def estimates(measures: Mapping[str, Measure], detections: Sequence[Detection]) -> dict[str, Any]:
    """Each measure with its interval."""
    return {key: measure.estimate(detections) for key, measure in measures.items()}


def headline(detections: Sequence[Detection]) -> dict[str, Any]:
    """Counts, and each measure that these detections allow, with its interval."""
    truth, _ = roc.breast_scores([detections])
    figures: dict[str, Any] = {
        "images": len(detections),
        "refused_images": sum(detection.is_refused for detection in detections),
        "breasts": len(truth),
        "malignant_breasts": int(truth.sum()),
    }
    measures = dict(MEASURES)
    if any(detection.threshold is not None for detection in detections):
        figures["further_foci"] = len(marks.further_foci([detections]))
        measures |= MEASURES_OF_MARKS
    return figures | estimates(measures, detections)


def descriptor_figures(detections: Sequence[Detection]) -> dict[str, Any]:
    """The balanced accuracy of each descriptor, if the detector gives them."""
    if not any(detection.descriptors for detection in detections):
        return {}
    measures = {
        f"{name}_accuracy": Resampled(partial(marks.descriptor_accuracy, name=name))
        for name in Descriptor
    }
    return estimates(measures, detections)


def subgroups(detections: Sequence[Detection]) -> dict[str, list[Detection]]:
    """By scanner, and by the breast's highest BPE consensus, so that its views stay together."""
    grades: dict[object, int] = {}
    for case in (detection.case for detection in detections):
        if case.bpe_consensus is not None:
            grades[case.breast] = max(grades.get(case.breast, 0), case.bpe_consensus)
    groups = defaultdict(list)
    for detection in detections:
        groups[f"scanner {detection.case.scanner}"].append(detection)
        if (grade := grades.get(detection.case.breast)) is not None:
            groups["BPE high" if HIGH[grade] else "BPE low"].append(detection)
    return dict(sorted(groups.items()))


def summarise(detections: Sequence[Detection]) -> dict[str, Any]:
    """All of `results.json` on a detector."""
    groups = {name: _in_depth(group) for name, group in subgroups(detections).items()}
    figures = _in_depth(detections) | descriptor_figures(detections)
    return figures | {"by_iou": _by_iou(detections), "subgroups": groups}


def by_model(models: Mapping[str, Sequence[Detection]]) -> Table:
    """A row for each model, with the columns of table 4 of Jailin et al."""
    keys = ("breast_auroc", "specificity_at_90", "aufroc_0.3", "false_positives_at_90")
    measures = {TITLES[key]: MEASURES[key] for key in keys}
    return {name: estimates(measures, detections) for name, detections in models.items()}


def _by_iou(detections: Sequence[Detection]) -> Table:
    if not len(Froc.of([detections]).cancers):
        return {}
    figures = {"aufroc_0.3": Froc.area, "false_positives_at_90": Froc.false_positives_at_target}
    return {
        f"IoU {iou}": estimates(
            {TITLES[key]: froc.of_curve(figure, iou) for key, figure in figures.items()}, detections
        )
        for iou in IOU_SWEEP
    }


def _in_depth(group: Sequence[Detection]) -> dict[str, Any]:
    figures = headline(group)
    curve = Froc.of([group])
    if len(curve.cancers):
        sensitivity, shares = curve.composition()
        kinds = dict(zip(BOX_KINDS, shares.T.round(4).tolist(), strict=True))
        sweep = {str(iou): round(Froc.of([group], iou).area(), 4) for iou in IOU_SWEEP}
        figures["aufroc_by_iou"] = sweep
        figures["box_shares"] = {"sensitivity": sensitivity.round(4).tolist(), **kinds}
    return figures
