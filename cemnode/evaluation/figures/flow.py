"""Where every exam and breast went, as a STARD diagram shows it."""

from collections import Counter
from typing import Any

import numpy as np

from cemnode.evaluation.exams import SIDES, ExamState
from cemnode.evaluation.figures.breasts import OUTCOMES, Breasts
from cemnode.evaluation.figures.cohort import Cohort
from cemnode.evaluation.intervals import proportion
from cemnode.evaluation.roc import Truth


def flow(cohort: Cohort) -> dict[str, Any]:
    """An exam is left out for the first reason that holds, so the counts add up."""
    states = np.array([exam.state for exam in cohort.exams], object)
    unseen, of_others = _by_detector(cohort)
    reasons = {
        "withdrawn": states == ExamState.WITHDRAWN,
        "pending": states == ExamState.PENDING,
        "other_detector": of_others,
        "learned_from": ~unseen,
        "skipped": states == ExamState.SKIPPED,
        "failed": states == ExamState.FAILED,
    }
    remaining = cohort.selected.copy()
    left_out = {}
    for reason, holds in reasons.items():
        left_out[reason] = remaining & holds
        remaining &= ~holds

    breasts = cohort.breasts
    assessed = cohort.assessed(cohort.detector)
    refused, causes = _refused(cohort, remaining | left_out["skipped"] | left_out["failed"])
    lost = refused & ~breasts.is_assessed
    analysed = remaining.repeat(2)
    known = assessed & breasts.has_outcome
    cancers = breasts[(assessed | lost) & breasts.has_cancer]
    return {
        "exams": int(cohort.selected.sum()),
        "left_out": {reason: int(exams.sum()) for reason, exams in left_out.items()},
        "analysed": int(remaining.sum()),
        "patients": len(np.unique(breasts.patient[analysed])),
        "with_outcome": int(known.reshape(-1, 2).any(axis=1).sum()),
        "reviewed": sum(bool(cohort.exams[n].reviews) for n in np.flatnonzero(remaining).tolist()),
        "breasts": {
            "not_imaged": int((analysed & ~assessed & ~lost).sum()),
            "not_assessed": int((analysed & lost).sum()),
            "assessed": int(assessed.sum()),
            "partly_assessed": int((assessed & refused).sum()),
            "marked": _by_outcome(breasts[assessed & breasts.marked]),
            "unmarked": _by_outcome(breasts[assessed & ~breasts.marked]),
        },
        "refused_views": dict(causes.most_common()),
        "cancers_not_assessed": int((lost & breasts.has_cancer).sum()),
        "sensitivity_with_unassessed": proportion(cancers.marked, cancers.patient),
    }


def _by_detector(cohort: Cohort) -> tuple[Truth, Truth]:
    """Whether the chosen detector never saw each exam's patient, and whether it is another's exam.

    An exam that nothing scored belongs to the detector that was in service when it arrived.
    """
    of_others = np.zeros(len(cohort.exams), bool)
    if not cohort.detector:
        return ~of_others, of_others
    scored = np.flatnonzero(np.any([scorer.scored for scorer in cohort.detectors], axis=0))
    by_arrival = scored[cohort.kept_at[scored].argsort()]
    earlier = np.searchsorted(cohort.kept_at[by_arrival], cohort.kept_at) - 1
    deciding = by_arrival[earlier.clip(min=0)]
    deciding[scored] = scored
    return cohort.unseen_by(cohort.detector.model), ~cohort.detector.scored[deciding]


def _refused(cohort: Cohort, exams: Truth) -> tuple[Truth, Counter[str]]:
    """Whether each breast of these exams may have had a view that was not assessed, and why."""
    refused = np.zeros(len(cohort.breasts), bool)
    causes: Counter[str] = Counter()
    for number in np.flatnonzero(exams).tolist():
        exam = cohort.exams[number]
        if exam.refused or not exam.breasts:
            sides = {view.side for view in exam.refused}
            is_unclear = not (sides and sides <= set(SIDES))
            refused[2 * number : 2 * number + 2] = [is_unclear or side in sides for side in SIDES]
            causes.update(view.code.value if view.code else "unknown" for view in exam.refused)
    return refused, causes


def _by_outcome(breasts: Breasts) -> dict[str, int]:
    return {
        pathology.value if pathology else "unknown": int((breasts.outcome == code).sum())
        for pathology, code in reversed(OUTCOMES.items())
    }
