"""Name the exposures of one position, so that a reader can tell repeats apart."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from cemnode.study.header import Header

LONGEST_DELAY = timedelta(hours=1)  # a longer one comes from a wrong clock or a placeholder


def view_labels(exposures: Sequence[Header]) -> list[str]:
    """A different label for each of `exposures`, which share a position and are in time order.

    Repeats get their minutes after the injection (`L CC at 7 min`), or else after the first of
    them (`L CC +5 min`). A number is added where no time tells them apart.
    """
    if len(exposures) < 2:
        return [str(image.position) for image in exposures]
    position = exposures[0].position
    if minutes := _minutes([_since_injection(image) for image in exposures]):
        labels = [f"{position} at {each} min" for each in minutes]
    elif minutes := _minutes([_since(exposures[0].acquired, image) for image in exposures]):
        labels = [f"{position} +{each} min" if each else str(position) for each in minutes]
    else:
        labels = [str(position)] * len(exposures)
    counts = Counter(labels)
    return [f"{each} #{n}" if counts[each] > 1 else each for n, each in enumerate(labels, 1)]


def _since_injection(image: Header) -> timedelta | None:
    if image.acquired is None or image.injected is None:
        return None
    # The injection has a time without a date, and midnight may lie between.
    return (image.acquired - datetime.combine(image.acquired, image.injected)) % timedelta(days=1)


def _since(start: datetime | None, image: Header) -> timedelta | None:
    return image.acquired - start if image.acquired and start else None


def _minutes(delays: Sequence[timedelta | None]) -> list[int] | None:
    """The delays in whole minutes, if all of them are known and plausible."""
    known = [delay for delay in delays if delay is not None and delay <= LONGEST_DELAY]
    if len(known) < len(delays):
        return None
    return [round(delay / timedelta(minutes=1)) for delay in known]
