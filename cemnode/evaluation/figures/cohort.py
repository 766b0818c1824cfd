"""Which exams count for a model: the chosen ones that it scored, of patients that it never saw."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from functools import cached_property
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.results import BPE_LEVELS
from cemnode.errors import CemnodeError
from cemnode.evaluation.drift.series import UNKNOWN_SCANNER
from cemnode.evaluation.exams import Exam, KeptModel
from cemnode.evaluation.figures.breasts import ABSENT, Breasts
from cemnode.evaluation.pseudonyms import Secrets, TrainedOn, other_secret_message
from cemnode.evaluation.roc import Truth

ID_DIGITS = 8


class Grouping(StrEnum):
    """A way to split the exams into subgroups."""

    SCANNER = "scanner"
    MONTH = "month"
    BPE = "bpe"  # the node's grade of the exam
    READERS_BPE = "readers_bpe"  # the higher consensus of its breasts


@dataclass(frozen=True)
class Selection:
    """The exams and models that figures are wanted for.

    By default those are all exams, and the models that scored the latest exam of the chosen days.
    """

    first: date | None = None
    last: date | None = None
    group: tuple[Grouping, str] | None = None
    detector: str = ""  # an ID of `Scorer`
    classifier: str = ""

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise CemnodeError("the first day is after the last")


@dataclass(frozen=True)
class Scorer:
    """A model, and which of the cohort's exams it scored."""

    model: KeptModel
    scored: Truth

    @property
    def id(self) -> str:
        """Tells apart models that share their name and version."""
        return self.model.digest[:ID_DIGITS]

    def as_json(self) -> dict[str, Any]:
        """What names the model."""
        model = self.model
        named = {"id": self.id, "name": model.name, "version": model.version}
        return named | {"threshold": model.threshold, "exams": int(self.scored.sum())}


class Cohort:
    """All kept exams, and a selection of them. Its masks have an entry for each exam.

    Raises `CemnodeError` if the selection names a model or a subgroup that no exam has.
    """

    def __init__(self, exams: Sequence[Exam], secrets: Secrets, selection: Selection) -> None:
        self.exams = exams
        self.selection = selection
        self.warnings: list[str] = []
        self._secrets = secrets
        self._unseen: dict[KeptModel, Truth] = {}
        self.kept_at = np.array([exam.kept_at for exam in exams], float)
        # Exams without a Patient ID cannot be told to be of one patient.
        self._patients = _coded(exam.patient_id or exam.study_uid for exam in exams)[1]
        self.breasts = Breasts.of(exams, self._patients)
        self.detectors = self.scorers(map(attrgetter("detector"), exams))
        self.classifiers = self.scorers(map(attrgetter("classifier"), exams))
        first = selection.first or date.min
        last = selection.last or date.max
        self._in_days = np.array([first <= exam.day <= last for exam in exams], bool)
        self.detector = self._chosen(self.detectors, selection.detector)
        self.classifier = self._chosen(self.classifiers, selection.classifier)

    def scorers(self, models: Iterable[KeptModel | None]) -> list[Scorer]:
        """From the model of each exam. The one that scored the latest exam comes first."""
        names, codes = _coded(models)
        scorers = [Scorer(model, codes == code) for code, model in enumerate(names) if model]
        return sorted(scorers, key=lambda scorer: -self.kept_at[scorer.scored].max())

    @cached_property
    def selected(self) -> Truth:
        """Whether each exam lies in the selection's days and subgroup."""
        if not self.selection.group:
            return self._in_days
        grouping, name = self.selection.group
        if name not in (groups := self.groups(grouping)):
            raise CemnodeError(f"no such subgroup; there are: {'; '.join(groups) or 'none'}")
        return self._in_days & np.isin(np.arange(len(self.exams)), groups[name])

    def unseen_by(self, model: KeptModel) -> Truth:
        """Whether each exam's patient is surely none that `model` learned from, at any exam."""
        if model not in self._unseen:
            seen = self._patients[self._learned_from(model)]
            self._unseen[model] = ~np.isin(self._patients, seen)
        return self._unseen[model]

    def counted(self, *scorers: Scorer | None) -> Truth:
        """Whether each exam is selected, and counts for all these models."""
        counted = self.selected.copy()
        for scorer in scorers:
            counted &= scorer.scored & self.unseen_by(scorer.model) if scorer else False
        return counted

    def assessed(self, *scorers: Scorer | None) -> Truth:
        """The same for each breast, which must also have a live result."""
        return self.counted(*scorers).repeat(2) & self.breasts.is_assessed

    def groups(self, grouping: Grouping) -> dict[str, NDArray[np.int_]]:
        """The positions of each subgroup's exams, selected or not. An exam may be in none."""
        if grouping is Grouping.SCANNER:
            return _grouped(*_coded(exam.scanner or UNKNOWN_SCANNER for exam in self.exams), str)
        if grouping is Grouping.MONTH:
            days, codes = _coded(map(attrgetter("day"), self.exams))
            months, of_days = _coded(f"{day:%Y-%m}" for day in days)
            return _grouped(months, of_days[codes], str)
        if grouping is Grouping.READERS_BPE:
            grades = self.breasts.consensus.reshape(-1, 2).max(axis=1)
        else:
            grades = np.array([ABSENT if e.bpe is None else e.bpe for e in self.exams], int)
            grades = np.where(self.classifier.scored if self.classifier else False, grades, ABSENT)
        return _grouped(BPE_LEVELS, grades, BPE_LEVELS.index)

    def _chosen(self, scorers: Sequence[Scorer], wanted: str) -> Scorer | None:
        def latest(scorer: Scorer) -> float:
            return float(self.kept_at[scorer.scored & self._in_days].max(initial=-np.inf))

        if not wanted:
            return max(scorers, key=latest, default=None)
        for scorer in scorers:
            if scorer.id == wanted:
                return scorer
        known = ", ".join(f"{scorer.id} ({scorer.model})" for scorer in scorers) or "none"
        raise CemnodeError(f"no such model scored a kept exam; the IDs are: {known}")

    def _learned_from(self, model: KeptModel) -> Truth:
        if model.trained_on is None:
            self.warnings.append(f"{model} does not say whom it learned from; nobody is left out.")
        seen = TrainedOn.of(model.trained_on or ())
        if not seen.is_known_under(self._secrets.ids):
            self.warnings.append(f"No exam counts for {model}: {other_secret_message(str(model))}.")
            return np.ones(len(self.exams), bool)
        known = np.array([not seen.images.isdisjoint(exam.digests) for exam in self.exams], bool)
        if seen.tags:
            ids = {exam.patient_id for exam in self.exams} - {""}
            listed = {each for each in ids if seen.has_patient(self._secrets.pseudonyms(each))}
            known |= np.array([exam.patient_id in listed for exam in self.exams], bool)
        return known


def _coded(values: Iterable[Any]) -> tuple[list[Any], NDArray[np.int_]]:
    """The distinct values, and the position of each value among them."""
    codes: dict[Any, int] = defaultdict(count().__next__)
    positions = np.fromiter(map(codes.__getitem__, values), int)
    return list(codes), positions


def _grouped(
    names: Sequence[str], codes: NDArray[np.int_], order: Callable[[str], Any]
) -> dict[str, NDArray[np.int_]]:
    members = {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}
    return {name: members[name] for name in sorted(names, key=order)}
