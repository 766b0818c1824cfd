"""Match the LE or HE images of one position to its REC images."""

from collections.abc import Callable, Sequence

from cemnode.study.header import Header

SAME_EXPOSURE_SECONDS = 120  # early and delayed views are minutes apart

Distance = Callable[[Header, Header], float | None]


def share_origin(first: Header, second: Header) -> bool:
    return not {first.uid, *first.origins}.isdisjoint({second.uid, *second.origins})


def pair(recombined: Sequence[Header], partners: Sequence[Header]) -> dict[str, Header]:
    """Partners by the UID of their REC image. Where the headers leave a choice, there is none."""
    pairs: dict[str, Header] = {}
    for distance in (_by_origin, _by_time, _by_elimination):
        taken = {partner.uid for partner in pairs.values()}
        distances = {
            (image.uid, partner): value
            for image in recombined
            for partner in partners
            if image.uid not in pairs and partner.uid not in taken and _same_matrix(image, partner)
            if (value := distance(image, partner)) is not None
        }
        for (uid, partner), value in distances.items():
            rivals = (v for (u, p), v in distances.items() if (u == uid) != (p is partner))
            if all(value < rival for rival in rivals):
                pairs[uid] = partner
    return pairs


def _same_matrix(first: Header, second: Header) -> bool:
    stated = {first.orientation, second.orientation} - {()}
    return first.shape == second.shape and len(stated) <= 1


def _by_origin(first: Header, second: Header) -> float | None:
    return 0 if share_origin(first, second) else None


def _by_time(first: Header, second: Header) -> float | None:
    if first.acquired is None or second.acquired is None:
        return None
    seconds = abs((first.acquired - second.acquired).total_seconds())
    return seconds if seconds <= SAME_EXPOSURE_SECONDS else None


def _by_elimination(first: Header, second: Header) -> float | None:
    undated = first.acquired is None or second.acquired is None
    return 0 if undated or _by_time(first, second) is not None else None
