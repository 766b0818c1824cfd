"""All figures of a cohort, as `cemnode stats --json` prints them."""

from itertools import compress
from typing import Any

import numpy as np

from cemnode.analysis.results import NOTICE
from cemnode.evaluation.figures import detection
from cemnode.evaluation.figures.bpe import bpe_figures, kappa_between
from cemnode.evaluation.figures.cohort import Cohort, Grouping
from cemnode.evaluation.figures.flow import flow
from cemnode.evaluation.figures.shadows import comparisons

Report = dict[str, Any]


def report(cohort: Cohort, with_disagreements: bool = False) -> Report:
    """It names no exam, unless it is to list the shadows' disagreements."""
    selection = cohort.selection
    breasts = cohort.breasts[cohort.assessed(cohort.detector)]
    graded = cohort.breasts[cohort.assessed(cohort.classifier)]
    shadows = {}
    for name, comparison in comparisons(cohort).items():
        shadows[name] = comparison.as_json()
        if with_disagreements:
            shadows[name]["disagreements"] = comparison.disagreements()
    return {
        "notice": NOTICE,
        "selection": {
            "from": selection.first and selection.first.isoformat(),
            "to": selection.last and selection.last.isoformat(),
            "group": selection.group,
        },
        "models": {
            "detector": cohort.detector and cohort.detector.as_json(),
            "bpe": cohort.classifier and cohort.classifier.as_json(),
            "detectors": [scorer.as_json() for scorer in cohort.detectors],
            "classifiers": [scorer.as_json() for scorer in cohort.classifiers],
        },
        "flow": flow(cohort),
        **detection.against_outcomes(breasts),
        "roc": detection.roc_points(breasts),
        "readers": detection.against_readers(breasts),
        "majority": detection.against_calls(breasts, breasts.majority),
        "lesions": detection.verdicts(compress(cohort.exams, cohort.counted(cohort.detector))),
        "bpe": {"exams": graded.exam_count, **bpe_figures(graded)},
        "subgroups": {grouping.value: _subgroups(cohort, grouping) for grouping in Grouping},
        "shadows": shadows,
        "warnings": cohort.warnings,
    }


def _subgroups(cohort: Cohort, grouping: Grouping) -> dict[str, Any]:
    detected = cohort.assessed(cohort.detector)
    graded = cohort.assessed(cohort.classifier)
    figures = {}
    for name, exams in cohort.groups(grouping).items():
        rows = np.ravel([2 * exams, 2 * exams + 1], order="F")
        breasts = cohort.breasts[rows[detected[rows]]]
        read = cohort.breasts[rows[graded[rows]]]
        if len(breasts) or len(read):
            figures[name] = {
                "exams": breasts.exam_count,
                **detection.against_outcomes(breasts),
                "majority": detection.against_calls(breasts, breasts.majority),
                "bpe_kappa": kappa_between(read.consensus, read.bpe, read),
            }
    return figures
