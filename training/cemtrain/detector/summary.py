"""The figures of a detector, overall and by subgroup."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from cemtrain.detector.froc import Froc
from cemtrain.detector.roc import auroc, breast_scores, specificity_at_target
from cemtrain.predictions import Detection, with_interval

IOU_SWEEP = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
BOX_KINDS = ("cancer", "biopsied benign", "other")


def headline(detections: Sequence[Detection]) -> dict[str, Any]:
    truth, _ = breast_scores([detections])
    return {
        "images": len(detections),
        "refused_images": sum(not len(detection.scores) for detection in detections),
        "breasts": len(truth),
        "malignant_breasts": int(truth.sum()),
        "breast_auroc": with_interval(auroc, detections),
        "specificity_at_90": with_interval(specificity_at_target, detections),
        "aufroc_0.3": with_interval(lambda patients: Froc.of(patients).area(), detections),
        "false_positives_at_90": with_interval(
            lambda patients: Froc.of(patients).false_positives_at_target(), detections
        ),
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
            groups["BPE high" if grade >= 2 else "BPE low"].append(detection)
    return dict(sorted(groups.items()))


def summarise(detections: Sequence[Detection]) -> dict[str, Any]:
    def in_depth(group: Sequence[Detection]) -> dict[str, Any]:
        figures, froc = headline(group), Froc.of([group])
        if len(froc.cancers):
            sensitivity, shares = froc.composition()
            sweep = {str(iou): round(Froc.of([group], iou).area(), 4) for iou in IOU_SWEEP}
            kinds = dict(zip(BOX_KINDS, shares.T.round(4).tolist(), strict=True))
            figures["aufroc_by_iou"] = sweep
            figures["box_shares"] = {"sensitivity": sensitivity.round(4).tolist(), **kinds}
        return figures

    groups = {name: in_depth(group) for name, group in subgroups(detections).items()}
    return in_depth(detections) | {"subgroups": groups}
