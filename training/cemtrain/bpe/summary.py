"""The figures of a BPE classifier, overall and by lesion."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from cemnode.analysis.results import BPE_LEVELS
from cemnode.errors import UnusableImage
from cemnode.study.roles import Role
from cemtrain.bpe import metrics
from cemtrain.bpe.study_rules import compare_rules
from cemtrain.bpe.texture import texture_length_mm
from cemtrain.dataset import Case, Dataset
from cemtrain.lesions import lesion_boxes
from cemtrain.pictures import channels_of, spacing_of
from cemtrain.predictions import Grading, with_interval

LARGE_LESION_MM = 50  # summed over an image's lesions, as in Ripaud et al.
MEASURES = {
    "kappa": metrics.quadratic_kappa,
    "within_one_grade": metrics.within_one_grade,
    "balanced_accuracy": metrics.balanced_accuracy,
    "low_against_high": metrics.low_against_high,
    "mae": metrics.mean_absolute_error,
}


def headline(gradings: Sequence[Grading]) -> dict[str, Any]:
    graded = [grading for grading in gradings if grading.case.bpe_readings]
    # Lesions leak into the readings of malignant images.
    others = [grading for grading in graded if grading.case.pathology != "malignant"]
    return {
        "images": len(graded),
        "non_malignant_images": len(others),
        **{f"{key}_non_malignant": with_interval(f, others) for key, f in MEASURES.items()},
        "kappa_all_images": with_interval(metrics.quadratic_kappa, graded),
        "confusion_non_malignant": metrics.confusion([others]).tolist(),
    }


def summarise(gradings: Sequence[Grading], dataset: Dataset) -> dict[str, Any]:
    graded = [grading for grading in gradings if grading.case.bpe_readings]
    cases, groups = [grading.case for grading in graded], defaultdict(list)
    for grading in graded:
        for name in _groups_of(grading.case, dataset):
            groups[name].append(grading)
    return headline(graded) | {
        "subgroups": {
            name: {"images": len(group)} | {k: with_interval(f, group) for k, f in MEASURES.items()}
            for name, group in sorted(groups.items())
        },
        "one_vs_rest_auc": {
            level: with_interval(partial(metrics.one_vs_rest_auc, grade=grade), graded)
            for grade, level in enumerate(BPE_LEVELS)
        },
        "kappa_between_readings": metrics.kappa_between_readings(cases),
        "texture_length_mm": _texture_lengths(cases, dataset),
        "rules": compare_rules(graded),
    }


def _groups_of(case: Case, dataset: Dataset) -> list[str]:
    if case.pathology is None:
        return ["all"]
    if case.pathology == "normal":
        return ["all", "no lesion"]
    if not case.lesion_type:
        return ["all", "lesion"]
    shape = dataset.picture(case.recombined).shape
    boxes = lesion_boxes(case, shape)
    sides = (boxes[:, 2:] - boxes[:, :2]) * (spacing_of(case, shape) or (0, 0))[::-1]
    large = sides.max(axis=1).sum() > LARGE_LESION_MM
    return ["all", "lesion", case.lesion_type, *[f"{case.lesion_type} over 5 cm"] * int(large)]


def _texture_lengths(cases: Sequence[Case], dataset: Dataset) -> dict[str, float]:
    """The median by grade, over the images without cancer."""
    lengths = defaultdict(list)
    for case in (case for case in cases if case.pathology != "malignant"):
        with suppress(UnusableImage):
            breast = channels_of(case, dataset.picture(case.recombined), None)[Role.RECOMBINED]
            if breast.spacing_mm and np.isfinite(length := texture_length_mm(breast)):
                lengths[case.bpe_consensus].append(length)
    return {
        level: float(np.median(lengths[grade]))
        for grade, level in enumerate(BPE_LEVELS)
        if grade in lengths
    }
