"""The detector against the outcomes and against the readers. All `breasts` were assessed."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cemnode.evaluation import roc
from cemnode.evaluation.accuracy import accuracy, accuracy_difference, confusion
from cemnode.evaluation.exams import Exam
from cemnode.evaluation.figures.breasts import ABSENT, Breasts

CURVE_STEPS = 500  # along both axes together; closer points are left out
VERDICTS = ("exams", "accepted", "rejected", "missed")


def against_outcomes(breasts: Breasts) -> dict[str, Any]:
    """The 2x2 table and its figures, over the breasts that have an outcome."""
    known = breasts[breasts.has_outcome]
    truth = known.has_cancer
    auroc = roc.auroc_estimate(truth, known.score, known.patient)
    return {
        "confusion": confusion(truth, known.marked),
        "accuracy": accuracy(truth, known.marked, known.patient) | {"auroc": auroc},
    }


def roc_points(breasts: Breasts) -> list[list[float]]:
    """The false and true positive rate along the curve; empty without both kinds of outcome."""
    known = breasts[breasts.has_outcome]
    if not 0 < known.has_cancer.sum() < len(known):
        return []
    points = np.transpose(roc.curve(known.has_cancer, known.score))
    kept = np.unique((points.sum(axis=1) * CURVE_STEPS).astype(int), return_index=True)[1]
    return points[kept].round(4).tolist()


def against_calls(breasts: Breasts, calls: NDArray[Any]) -> dict[str, Any]:
    """The node beside one reader's calls, on the breasts that both judged."""
    read = breasts[calls != ABSENT]
    suspicious = calls[calls != ABSENT] == 1
    known = read[read.has_outcome]
    truth = known.has_cancer
    called = suspicious[read.has_outcome]
    return {
        "breasts": len(read),
        "with_outcome": len(known),
        "suspicious": overlap(read.marked, suspicious, "node", "reader"),
        "node": accuracy(truth, known.marked, known.patient),
        "reader": accuracy(truth, called, known.patient),
        "difference": accuracy_difference(truth, known.marked, called, known.patient),
    }


def against_readers(breasts: Breasts) -> dict[str, Any]:
    """`against_calls` for each reader who judged any of the breasts."""
    columns = zip(breasts.readers, breasts.read_calls.T, strict=True)
    return {name: against_calls(breasts, own) for name, own in columns if (own != ABSENT).any()}


def overlap(first: roc.Truth, second: roc.Truth, name: str, other_name: str) -> dict[str, int]:
    """How many breasts two tests call positive together, alone, or not at all."""
    return {
        "both": int((first & second).sum()),
        f"{name}_only": int((first & ~second).sum()),
        f"{other_name}_only": int((~first & second).sum()),
        "neither": int((~first & ~second).sum()),
    }


def verdicts(exams: Iterable[Exam]) -> dict[str, dict[str, int]]:
    """By reader: the exams finished, the node's lesions accepted and rejected, and boxes drawn."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for exam in exams:
        for review in exam.reviews:
            if review.is_finished:
                own = counts[review.reader]
                own["exams"] += 1
                own["missed"] += len(review.missed)
                for verdict in review.verdicts:
                    own["accepted" if verdict.is_accepted else "rejected"] += 1
    return {reader: {key: counts[reader][key] for key in VERDICTS} for reader in sorted(counts)}
