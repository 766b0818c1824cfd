"""What only shows between the headers of a study: rejections and contradictions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cemnode.study.disputes import Copy
from cemnode.study.header import Header
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role


def apply_notes(headers: Sequence[Header]) -> list[Header]:
    """`headers`, in which the objects that a rejection note among them lists are set aside."""
    titles = {uid: h.note.title for h in headers if h.note for uid in h.note.uids}
    return [
        h.set_aside(Reason(ReasonCode.REJECTED, (titles[h.uid],))) if h.uid in titles else h
        for h in headers
    ]


def one_per_uid(headers: Iterable[Header]) -> list[Header]:
    """One header for each UID, which is faulty if the headers of that UID contradict each other."""
    copies = defaultdict(set)
    for header in headers:
        copies[header.uid].add(header)
    images = []
    for versions in copies.values():
        # A copy that was cut short does not contradict a whole one.
        first, *others = sorted([h for h in versions if all(h.shape)] or versions, key=repr)
        if any(Copy.of(first).difference(Copy.of(other)) for other in others):
            first = replace(first, reason=Reason(ReasonCode.SAME_UID))
        images.append(first)
    return images


def doubt_crossed_sides(images: list[Header]) -> list[Header]:
    """`images`, in which a REC image is faulty if its exposure has an image of the other breast."""
    exposures = defaultdict(set)
    for image in images:
        for origin in (image.uid, *image.origins):
            exposures[origin].add(image)
    crossed: set[Header] = set()
    for related in exposures.values():
        # A reference that several REC images share, as after anonymisation, names no exposure.
        recombined = [i for i in related if i.role is Role.RECOMBINED and not i.for_processing]
        if len(recombined) == 1 and {i.position.laterality for i in related} >= {"L", "R"}:
            crossed.update(recombined)
    reason = Reason(ReasonCode.CROSSED_SIDES)
    return [replace(i, reason=reason) if i in crossed else i for i in images]
