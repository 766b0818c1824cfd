"""Each shadow against the live models, on the same breasts of patients that neither saw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cemnode.analysis.results import BPE_LEVELS
from cemnode.evaluation import agreement, roc
from cemnode.evaluation.accuracy import accuracy_difference
from cemnode.evaluation.exams import SIDES
from cemnode.evaluation.figures.bpe import kappa_between
from cemnode.evaluation.figures.breasts import ABSENT, Breasts
from cemnode.evaluation.figures.cohort import Cohort, Scorer
from cemnode.evaluation.figures.detection import against_outcomes, overlap, roc_points


@dataclass(frozen=True)
class Pairing:
    """The live model and the shadow's of one task, with the breasts that both assessed."""

    scorer: Scorer  # the shadow's
    is_other_model: bool
    live: Breasts
    shadow: Breasts
    left_out: dict[str, int]  # of the breasts that count for the live model
    unassessed: Breasts  # by the shadow, with the live result

    def as_json(self) -> dict[str, Any]:
        """The model and the counts."""
        counts = {"breasts": len(self.live), "left_out": self.left_out}
        return {"model": self.scorer.as_json(), "is_other_model": self.is_other_model, **counts}


class Comparison:
    """One shadow, by the bundles that it ran last."""

    def __init__(self, cohort: Cohort, name: str) -> None:
        self._cohort = cohort
        shadows = [exam.shadows.get(name) for exam in cohort.exams]
        self._breasts = cohort.breasts.scored_by(each.breasts if each else {} for each in shadows)
        detector = cohort.scorers(each and each.detector for each in shadows)[0]
        classifier = cohort.scorers(each and each.classifier for each in shadows)[0]
        self.detection = self._paired(cohort.detector, detector)
        self.grading = self._paired(cohort.classifier, classifier)

    def as_json(self) -> dict[str, Any]:
        """Differences are the shadow's figure minus the live one."""
        return {
            "detection": self.detection.as_json() | self._detection_figures(),
            "bpe": self.grading.as_json() | self._bpe_figures(),
            "disagreement_count": len(self._disagreeing),
        }

    def disagreements(self, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
        """Breasts that one marks and the other does not, or that only one grades as high BPE.

        Cancers come first, and otherwise the newest.
        """
        listed = []
        for row in self._disagreeing[start:stop]:
            exam = self._cohort.exams[row // 2]
            side = SIDES[row % 2]
            listed.append(
                {
                    "study_uid": exam.study_uid,
                    "day": exam.day.isoformat(),
                    "side": side,
                    "outcome": exam.outcomes.get(side),
                    "live": _opinion(self._cohort.breasts, row),
                    "shadow": _opinion(self._breasts, row),
                }
            )
        return listed

    @cached_property
    def _disagreeing(self) -> list[int]:
        found = self.detection
        graded = self.grading
        differing = [found.unassessed.row]
        # One model can differ from itself near a border, as a shadow sees only the crops.
        if found.is_other_model:
            differing.append(found.live.row[found.live.marked != found.shadow.marked])
        if graded.is_other_model:
            is_high = agreement.HIGH[graded.live.bpe], agreement.HIGH[graded.shadow.bpe]
            differing.append(graded.live.row[is_high[0] != is_high[1]])
        rows = np.unique(np.concatenate(differing))[::-1]
        return rows[np.argsort(~self._breasts.has_cancer[rows], stable=True)].tolist()

    def _paired(self, live: Scorer | None, shadow: Scorer) -> Pairing:
        cohort = self._cohort
        offered = cohort.assessed(live)
        counted = cohort.assessed(live, shadow)
        both = counted & self._breasts.is_assessed
        not_run = offered & ~shadow.scored.repeat(2)
        left_out = {
            "not_run": not_run,
            "learned_from": offered & ~not_run & ~counted,
            "not_assessed": counted & ~both,
        }
        counts = {reason: int(rows.sum()) for reason, rows in left_out.items()}
        unassessed = cohort.breasts[counted & ~both]
        is_other = not live or live.model != shadow.model
        pair = cohort.breasts[both], self._breasts[both]
        return Pairing(shadow, is_other, *pair, counts, unassessed)

    def _detection_figures(self) -> dict[str, Any]:
        pair = self.detection
        live = pair.live[pair.live.has_outcome]
        shadow = pair.shadow[pair.live.has_outcome]
        truth = live.has_cancer
        difference = accuracy_difference(truth, shadow.marked, live.marked, live.patient)
        difference["auroc"] = roc.auroc_difference(truth, shadow.score, live.score, live.patient)
        return {
            "cancers_not_assessed": int(pair.unassessed.has_cancer.sum()),
            "marked": overlap(pair.live.marked, pair.shadow.marked, "live", "shadow"),
            "live": against_outcomes(live) | {"roc": roc_points(live)},
            "shadow": against_outcomes(shadow) | {"roc": roc_points(shadow)},
            "difference": difference,
        }

    def _bpe_figures(self) -> dict[str, Any]:
        pair = self.grading
        is_read = pair.live.consensus != ABSENT
        live = pair.live[is_read]
        shadow = pair.shadow[is_read]
        series = live.consensus, shadow.bpe, live.bpe, live.patient
        return {
            "kappa_between": kappa_between(pair.live.bpe, pair.shadow.bpe, pair.live),
            "live": {"kappa": kappa_between(live.consensus, live.bpe, live)},
            "shadow": {"kappa": kappa_between(live.consensus, shadow.bpe, live)},
            "difference": {"kappa": agreement.difference(agreement.kappa, *series)},
        }


def comparisons(cohort: Cohort) -> dict[str, Comparison]:
    """By the name of each shadow that has a result."""
    names = {name for exam in cohort.exams for name in exam.shadows}
    return {name: Comparison(cohort, name) for name in sorted(names)}


def _opinion(breasts: Breasts, row: int) -> dict[str, Any] | None:
    if np.isnan(score := float(breasts.score[row])):
        return None
    marked = bool(breasts.marked[row])
    return {"score": score, "marked": marked, "bpe": BPE_LEVELS[breasts.bpe[row]]}
