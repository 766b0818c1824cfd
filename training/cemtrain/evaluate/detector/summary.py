"""The figures of a detector, overall and by subgroup."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cemnode.evaluation.agreement import HIGH
from cemtrain.data.dataset import Descriptor
from cemtrain.evaluate.detector import marks, roc
from cemtrain.evaluate.detector.froc import Froc, aufroc
from cemtrain.evaluate.predictions import Detection, with_interval

IOU_SWEEP = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
BOX_KINDS = ("cancer", "biopsied benign", "other")
# These need no threshold.
MEASURES: dict[str, Callable[[roc.Patients], float]] = {
    "breast_auroc": roc.auroc,
    "auroc_against_benign": roc.auroc_against_benign,
    "specificity_at_90": roc.specificity_at_target,
    "aufroc_0.3": aufroc,
    "false_positives_at_90": lambda patients: Froc.of(patients).false_positives_at_target(),
}
MEASURES_OF_MARKS: dict[str, Callable[[roc.Patients], float]] = {
    "further_foci_marked": marks.further_foci_marked,
    "outline_dice": marks.outline_dice,
}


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
    return figures | {key: with_interval(measure, detections) for key, measure in measures.items()}


def descriptor_figures(detections: Sequence[Detection]) -> dict[str, Any]:
    """The balanced accuracy of each descriptor, if the detector gives them."""
    if not any(detection.descriptors for detection in detections):
        return {}
    return {
        f"{name}_accuracy": with_interval(partial(marks.descriptor_accuracy, name=name), detections)
        for name in Descriptor
    }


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
    return _in_depth(detections) | descriptor_figures(detections) | {"subgroups": groups}


def _in_depth(group: Sequence[Detection]) -> dict[str, Any]:
    figures = headline(group)
    froc = Froc.of([group])
    if len(froc.cancers):
        sensitivity, shares = froc.composition()
        kinds = dict(zip(BOX_KINDS, shares.T.round(4).tolist(), strict=True))
        sweep = {str(iou): round(Froc.of([group], iou).area(), 4) for iou in IOU_SWEEP}
        figures["aufroc_by_iou"] = sweep
        figures["box_shares"] = {"sensitivity": sensitivity.round(4).tolist(), **kinds}
    return figures
