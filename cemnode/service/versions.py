"""Whether a result is news."""

from cemnode.analysis.results import StudyResult
from cemnode.store.history import History, hashed_views

REPORTED_BEFORE = "these views were reported before the study was deleted here"
PART_OF_EARLIER = (
    "not sent, as a report from before the study was deleted here covers views that this one "
    "lacks; send the whole study again"
)


def objection(result: StudyResult, history: History, uses_low_energy: bool) -> str | None:
    """None if a new version is due; otherwise what the admin should know, if anything."""
    if history.latest:
        same = _inputs(history.latest, uses_low_energy) == _inputs(result, uses_low_energy)
        return "" if same else None
    if history.delivered_views is None or hashed_views(result) > history.delivered_views:
        return None
    return REPORTED_BEFORE if hashed_views(result) == history.delivered_views else PART_OF_EARLIER


def _inputs(result: StudyResult, uses_low_energy: bool) -> object:
    """No score is in it: another model, or another processor's rounding, changes no input."""
    views = [
        (v.label, v.recombined_uid, uses_low_energy and v.low_energy_uid) for v in result.views
    ]
    return views, result.reasons, result.missing_views
