"""The changes in each scanner's exams, and which of them are recent enough to be alerts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

from cemnode.evaluation.drift.series import WATCHED, Series, by_scanner, series_of
from cemnode.evaluation.drift.shifts import LEAST_EXAMS
from cemnode.evaluation.exams import Exam

ALERT_DAYS = 30  # after the arrival of the last exam that showed the change
NEW_SCANNER = "new_scanner"
NEW_SOFTWARE = "new_software"
KINDS = (NEW_SCANNER, NEW_SOFTWARE, *(watched.key for watched in WATCHED))


@dataclass(frozen=True)
class Change:
    """Something in which a scanner's exams came to differ from its earlier ones."""

    kind: str  # one of `KINDS`
    scanner: str
    first: Exam  # the first and the last exam at which it showed
    last: Exam
    message: str
    before: float | None = None
    after: float | None = None

    @property
    def is_alert(self) -> bool:
        """Whether it showed in an exam that arrived within `ALERT_DAYS`."""
        return time.time() - self.last.kept_at < ALERT_DAYS * 86400

    def as_json(self) -> dict[str, Any]:
        """Without anything that names an exam."""
        return {
            "kind": self.kind,
            "scanner": self.scanner,
            "day": self.first.day.isoformat(),
            "before": self.before,
            "after": self.after,
            "message": self.message,
        }


class Drift:
    """What `exams`, which are in the order of their dates, show of each scanner."""

    def __init__(self, exams: Sequence[Exam]) -> None:
        self.exams = by_scanner(exams)
        self.series = {scanner: series_of(own) for scanner, own in self.exams.items()}

    @cached_property
    def changes(self) -> list[Change]:
        """All that there ever were, newest first."""
        changes = list(self._new_equipment())
        for scanner, own in self.series.items():
            changes += [change for series in own for change in _shifts(scanner, series)]
        return sorted(changes, key=lambda c: (c.first.day, c.first.kept_at), reverse=True)

    @property
    def alerts(self) -> list[Change]:
        """The recent changes."""
        return [change for change in self.changes if change.is_alert]

    def as_json(self) -> dict[str, Any]:
        """The keys `alerts` and `drift` of `cemnode stats --json`."""
        scanners = {
            scanner: {
                "exams": len(own),
                "software": list(_first_by_software(own)),
                "has_enough_exams": len(own) >= LEAST_EXAMS,
            }
            for scanner, own in self.exams.items()
        }
        earlier = [change.as_json() for change in self.changes if not change.is_alert]
        return {
            "alerts": [change.as_json() for change in self.alerts],
            "drift": {"scanners": scanners, "earlier_changes": earlier},
        }

    def _new_equipment(self) -> Iterator[Change]:
        """The scanner that the node met first is no news, and neither is a first software."""
        met = {scanner: min(own, key=attrgetter("kept_at")) for scanner, own in self.exams.items()}
        for scanner in sorted(met, key=lambda scanner: met[scanner].kept_at)[1:]:
            message = f"{scanner}: a new scanner since {self.exams[scanner][0].day}."
            yield Change(NEW_SCANNER, scanner, met[scanner], met[scanner], message)
        for scanner, own in self.exams.items():
            for software, exam in list(_first_by_software(own).items())[1:]:
                message = f"{scanner}: new software, {software}, since {exam.day}."
                yield Change(NEW_SOFTWARE, scanner, exam, exam, message)


def _first_by_software(exams: Sequence[Exam]) -> dict[str, Exam]:
    first: dict[str, Exam] = {}
    for exam in exams:
        if exam.software:
            first.setdefault(exam.software, exam)
    return first


def _shifts(scanner: str, series: Series) -> Iterator[Change]:
    watched = series.watched
    for shift in series.shifts:
        first = series.exams[shift.first]
        message = (
            f"{scanner}: {watched.title} {'rose' if shift.after > shift.before else 'fell'} from "
            f"{watched.in_words(shift.before)} to {watched.in_words(shift.after)} "
            f"around {series.exams[shift.onset].day}, noticed on {first.day}."
        )
        levels = [float(f"{level:.4g}") for level in (shift.before, shift.after)]
        yield Change(watched.key, scanner, first, series.exams[shift.last], message, *levels)
