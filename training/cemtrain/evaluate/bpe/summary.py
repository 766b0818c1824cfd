"""The figures of a BPE classifier, overall and by lesion."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cemnode.analysis.results import BPE_LEVELS
from cemnode.errors import UnusableImage
from cemnode.evaluation.agreement import HIGH
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.pictures import channels_of
from cemtrain.evaluate.bpe import metrics
from cemtrain.evaluate.bpe.readers import between_readers
from cemtrain.evaluate.bpe.study_rules import compare_rules
from cemtrain.evaluate.bpe.texture import texture_length_mm
from cemtrain.evaluate.cohort import lesion_lengths_mm
from cemtrain.evaluate.predictions import Grading

LARGE_LESION_MM = 50  # summed over an image's lesions, as in Ripaud et al.
LESION_GROUPS = (
    "all",
    "no lesion",
    "lesion",
    "mass",
    "non-mass",
    "mass over 5 cm",
    "non-mass over 5 cm",
)


def headline(gradings: Sequence[Grading]) -> dict[str, Any]:
    """The figures of the model card, with intervals."""
    graded = [grading for grading in gradings if grading.case.bpe_readings]
    others = metrics.without_cancer(graded)
    confusion = metrics.confusion([others])
    return {
        "images": len(graded),
        "non_malignant_images": len(others),
        "high_images_non_malignant": int(confusion[HIGH].sum()),
        **{f"{k}_non_malignant": f.estimate(others) for k, f in metrics.MEASURES.items()},
        "kappa_all_images": metrics.MEASURES["kappa"].estimate(graded),
        "confusion_non_malignant": confusion.tolist(),
    }


def summarise(gradings: Sequence[Grading], dataset: CaseSet) -> dict[str, Any]:
    """All of `results.json` on a BPE classifier."""
    graded = [grading for grading in gradings if grading.case.bpe_readings]
    cases = [grading.case for grading in graded]
    return headline(graded) | {
        "subgroups": {
            name: {"images": len(group)}
            | {k: f.estimate(group) for k, f in metrics.MEASURES_BY_LESION.items()}
            for name, group in by_lesion(graded, dataset).items()
        },
        "confusion": metrics.confusion([graded]).tolist(),
        "one_vs_rest_auc": {
            level: metrics.one_vs_rest_auc(grade).estimate(graded)
            for grade, level in enumerate(BPE_LEVELS)
        },
        "kappa_between_readings": between_readers(cases),
        "texture_length_mm": _texture_lengths(cases, dataset),
        "rules": compare_rules(graded),
    }


def by_lesion(gradings: Sequence[Grading], dataset: CaseSet) -> dict[str, list[Grading]]:
    """The images by the presence, type and size of their lesions. The groups overlap."""
    groups: dict[str, list[Grading]] = {name: [] for name in LESION_GROUPS}
    for grading in gradings:
        for name in _groups_of(grading.case, dataset):
            groups[name].append(grading)
    return {name: group for name, group in groups.items() if group}


def _groups_of(case: Case, dataset: CaseSet) -> list[str]:
    if case.pathology is None:
        return ["all"]
    if case.pathology == "normal":
        return ["all", "no lesion"]
    if not case.lesion_type:
        return ["all", "lesion"]
    groups = ["all", "lesion", case.lesion_type]
    if sum(lesion_lengths_mm(case, dataset)) > LARGE_LESION_MM:
        groups.append(f"{case.lesion_type} over 5 cm")
    return groups


def _texture_lengths(cases: Sequence[Case], dataset: CaseSet) -> dict[str, float]:
    """The median by grade, over the images without cancer."""
    lengths = defaultdict(list)
    for case in (case for case in cases if case.pathology != "malignant"):
        with suppress(UnusableImage):
            breast = channels_of(case, dataset.picture(case.recombined), None).recombined
            if breast.spacing_mm and np.isfinite(length := texture_length_mm(breast)):
                lengths[case.bpe_consensus].append(length)
    return {
        level: float(np.median(lengths[grade]))
        for grade, level in enumerate(BPE_LEVELS)
        if grade in lengths
    }
