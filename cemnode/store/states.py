"""The state of a study. Apart, as the command line's help lists them."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cemnode.analysis.results import StudyResult


class State(StrEnum):
    """What lists say of a study: the first that applies."""

    HELD = "held"
    WAITING = "waiting"
    UNDELIVERED = "undelivered"
    SENDING = "sending"
    WITHDRAWN = "withdrawn"
    INCOMPLETE = "incomplete"  # all that came was analysed, but a standard view never came
    COMPLETE = "complete"
    PARTIAL = "partial"
    SKIPPED = "skipped"
    FAILED = "failed"

    @classmethod
    def of(cls, result: "StudyResult") -> "State":
        """The state of a study with this result and no work left."""
        state = cls(result.status)
        return cls.INCOMPLETE if state is cls.COMPLETE and result.has_gaps else state
