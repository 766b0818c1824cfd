"""The kinds of figure, each with the interval that suits it. The node's statistics use the same.

Calling a measure on predictions grouped by patient gives its value, or NaN where it is undefined.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cemnode.evaluation import agreement, intervals, roc
from cemnode.evaluation.intervals import Estimate
from cemtrain.evaluate.predictions import by_patient
from cemtrain.pages import Table

Patients = Iterable[Sequence[Any]]  # the predictions of each


class Measure(ABC):
    """A figure of a model's predictions."""

    @abstractmethod
    def __call__(self, patients: Patients) -> float: ...

    @abstractmethod
    def estimate(self, predictions: Sequence[Any]) -> Estimate:
        """The value with its 95% interval."""

    @abstractmethod
    def difference(self, own: Sequence[Any], other: Sequence[Any]) -> Estimate:
        """The value of `own` minus that of `other`, which predict the same cases in one order."""


@dataclass(frozen=True)
class Share(Measure):
    """A proportion, such as a sensitivity. Its estimate holds the counts."""

    hits: Callable[[Patients], Sequence[bool]]

    def __call__(self, patients: Patients) -> float:
        hits = self.hits(patients)
        return float(np.mean(hits)) if len(hits) else np.nan

    def estimate(self, predictions: Sequence[Any]) -> Estimate:
        return intervals.proportion(*self._observed(predictions))

    def difference(self, own: Sequence[Any], other: Sequence[Any]) -> Estimate:
        return intervals.proportion_difference(self._observed(own)[0], *self._observed(other))

    def _observed(self, predictions: Sequence[Any]) -> list[NDArray[Any]]:
        return _with_patients(lambda patients: [np.array(self.hits(patients), bool)], predictions)


@dataclass(frozen=True)
class Auroc(Measure):
    """The area under a ROC curve."""

    series: Callable[[Patients], tuple[roc.Truth, roc.Scores]]

    def __call__(self, patients: Patients) -> float:
        return roc.auroc(*self.series(patients))

    def estimate(self, predictions: Sequence[Any]) -> Estimate:
        return roc.auroc_estimate(*_with_patients(self.series, predictions))

    def difference(self, own: Sequence[Any], other: Sequence[Any]) -> Estimate:
        truth, scores, patients = _with_patients(self.series, own)
        return roc.auroc_difference(truth, scores, _with_patients(self.series, other)[1], patients)


@dataclass(frozen=True)
class Agreement(Measure):
    """A figure of the confusion matrix of BPE grades."""

    series: Callable[[Patients], tuple[agreement.Grades, agreement.Grades]]
    of_counts: agreement.Measure

    def __call__(self, patients: Patients) -> float:
        return float(self.of_counts(agreement.count_grades(*self.series(patients))))

    def estimate(self, predictions: Sequence[Any]) -> Estimate:
        return agreement.estimate(self.of_counts, *_with_patients(self.series, predictions))

    def difference(self, own: Sequence[Any], other: Sequence[Any]) -> Estimate:
        truth, grades, patients = _with_patients(self.series, own)
        theirs = _with_patients(self.series, other)[1]
        return agreement.difference(self.of_counts, truth, grades, theirs, patients)


@dataclass(frozen=True)
class Resampled(Measure):
    """Any other figure, with an interval from resampling patients.

    `combine` takes what `summarise` made of each patient's predictions, which is worked out once.
    """

    combine: Callable[[list[Any]], float]
    summarise: Callable[[Sequence[Any]], Any] = list

    def __call__(self, patients: Patients) -> float:
        return self.combine(list(map(self.summarise, patients)))

    def estimate(self, predictions: Sequence[Any]) -> Estimate:
        return intervals.bootstrap(self.combine, list(map(self.summarise, by_patient(predictions))))

    def difference(self, own: Sequence[Any], other: Sequence[Any]) -> Estimate:
        def gap(pairs: list[tuple[Any, ...]]) -> float:
            first, second = map(list, zip(*pairs, strict=True))
            return self.combine(first) - self.combine(second)

        summaries = [map(self.summarise, by_patient(each)) for each in (own, other)]
        return intervals.bootstrap(gap, list(zip(*summaries, strict=True)))


@dataclass(frozen=True)
class AtFittedThreshold(Measure):
    """A sensitivity or specificity at a threshold that is itself read from the same scores.

    Its interval spans Wilson's for the counts, and that of resampling, which moves the threshold.
    """

    series: Callable[[Patients], tuple[roc.Truth, roc.Scores]]
    figure: Callable[[roc.Truth, roc.Scores], float]
    is_sensitivity: bool

    def __call__(self, patients: Patients) -> float:
        return self.figure(*self.series(patients))

    def estimate(self, predictions: Sequence[Any]) -> Estimate:
        truth, scores, patients = _with_patients(self.series, predictions)
        if np.isnan(value := self.figure(truth, scores)):
            return intervals.undefined(len(truth))
        counted = truth == self.is_sensitivity
        best_first = np.argsort(-scores[counted] if self.is_sensitivity else scores[counted])
        hits = np.arange(len(best_first)) < round(value * len(best_first))
        share = intervals.proportion(hits, patients[counted][best_first])
        resampled = self._resampled.estimate(predictions)
        bounds = [*(share["interval"] or ()), *(resampled["interval"] or ())]
        return {**share, "interval": [min(bounds), max(bounds)]}

    def difference(self, own: Sequence[Any], other: Sequence[Any]) -> Estimate:
        return self._resampled.difference(own, other)

    @property
    def _resampled(self) -> Resampled:
        def combine(patients: list[tuple[roc.Truth, roc.Scores]]) -> float:
            return self.figure(*map(np.concatenate, zip(*patients, strict=True)))

        return Resampled(combine, lambda own: self.series([own]))


def mean_of(values: Callable[[Patients], Sequence[float]]) -> Resampled:
    """The mean of `values`, of which a patient may have any number."""

    def pooled(patients: list[Sequence[float]]) -> float:
        count = sum(map(len, patients))
        return float(sum(map(sum, patients)) / count) if count else np.nan

    return Resampled(pooled, lambda own: values([own]))


def compare_paired(
    own: Sequence[Any], other: Sequence[Any], measures: Mapping[str, Measure]
) -> Table:
    """A row per measure, with its value for two models on the cases of both, and the difference."""
    by_name = {prediction.case.name: prediction for prediction in other}
    ours = [prediction for prediction in own if prediction.case.name in by_name]
    theirs = [by_name[prediction.case.name] for prediction in ours]
    return {
        title: {
            "This bundle": measure.estimate(ours),
            "The other": measure.estimate(theirs),
            "Difference": measure.difference(ours, theirs),
        }
        for title, measure in measures.items()
    }


def _with_patients(
    series: Callable[[Patients], Sequence[NDArray[Any]]], predictions: Sequence[Any]
) -> list[NDArray[Any]]:
    """The arrays that `series` gives, and one more with the patient of each observation."""
    parts = [series([own]) for own in by_patient(predictions)] or [series([])]
    patients = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    return [*map(np.concatenate, zip(*parts, strict=True)), patients]
