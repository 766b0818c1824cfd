"""The state of a study. Apart, as the command line's help lists them."""

from enum import StrEnum


class State(StrEnum):
    """The first that applies."""

    HELD = "held"
    WAITING = "waiting"
    UNDELIVERED = "undelivered"
    SENDING = "sending"
    COMPLETE = "complete"
    PARTIAL = "partial"
    SKIPPED = "skipped"
    FAILED = "failed"
