"""Match the LE or HE images of one position to its REC images."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from cemnode.study.header import Header

SAME_EXPOSURE_SECONDS = 120  # early and delayed views are minutes apart


def pair(
    recombined: Sequence[Header], partners: Sequence[Header], seconds: float = SAME_EXPOSURE_SECONDS
) -> dict[str, Header]:
    """Partners by the UID of their REC image. An image with two equal candidates gets none.

    Images without a shared source pair only if they were acquired within `seconds`, or are undated.
    """
    pairs: dict[str, Header] = {}
    by_uid = {partner.uid: partner for partner in partners}
    by_time = partial(_by_time, limit=seconds)
    by_elimination = partial(_by_elimination, limit=seconds)
    for distance in (_by_origin, by_time, by_elimination):
        taken = {partner.uid for partner in pairs.values()}
        distances = {
            (image.uid, partner.uid): value
            for image in recombined
            for partner in partners
            if image.uid not in pairs and partner.uid not in taken and _same_matrix(image, partner)
            if (value := distance(image, partner)) is not None
        }
        for_image = _nearest((uid, other, value) for (uid, other), value in distances.items())
        for_partner = _nearest((other, uid, value) for (uid, other), value in distances.items())
        pairs |= {
            uid: by_uid[other] for uid, other in for_image.items() if for_partner.get(other) == uid
        }
    return pairs


def basis(image: Header, partner: Header) -> str:
    """Why `pair` matched these two, in words that follow "by"."""
    if _by_origin(image, partner) is not None:
        return "a shared source"
    return "acquisition time" if _by_time(image, partner) is not None else "being the only one"


def _nearest(distances: Iterable[tuple[str, str, float]]) -> dict[str, str]:
    """For each first UID, the second that is strictly nearer than all others."""
    choices = defaultdict(list)
    for uid, other, value in distances:
        choices[uid].append((value, other))
    nearest = {}
    for uid, options in choices.items():
        (least, other), *rest = sorted(options)
        if all(value > least for value, _ in rest):
            nearest[uid] = other
    return nearest


def _same_matrix(first: Header, second: Header) -> bool:
    stated = {first.orientation, second.orientation} - {()}
    return first.shape == second.shape and len(stated) <= 1


def _by_origin(first: Header, second: Header) -> float | None:
    return None if {first.uid, *first.origins}.isdisjoint({second.uid, *second.origins}) else 0


def _by_time(first: Header, second: Header, limit: float = SAME_EXPOSURE_SECONDS) -> float | None:
    if first.acquired is None or second.acquired is None:
        return None
    seconds = abs((first.acquired - second.acquired).total_seconds())
    return seconds if seconds <= limit else None


def _by_elimination(first: Header, second: Header, limit: float) -> float | None:
    undated = first.acquired is None or second.acquired is None
    return 0 if undated or _by_time(first, second, limit) is not None else None
