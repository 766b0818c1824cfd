"""Contradictions that only show between the headers of a study."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cemnode.study.header import Header
from cemnode.study.patient import differing_attributes
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role


def contradiction(first: Header, second: Header) -> str:
    """What two headers of one UID disagree on. One that is cut short has no say on the image."""
    if differing_attributes([first.patient, second.patient]):
        return "patient details"
    if not all((*first.shape, *second.shape)):
        return ""
    if first.position != second.position:
        return "side or view"
    return "image type or size" * (_essence(first) != _essence(second))


def _essence(header: Header) -> object:
    return header.role, header.position, header.shape, header.kinds, header.reason


def one_per_uid(headers: Iterable[Header]) -> list[Header]:
    copies = defaultdict(set)
    for header in headers:
        copies[header.uid].add(header)
    images = []
    for versions in copies.values():
        # A copy that was cut short does not contradict a whole one.
        whole = sorted([h for h in versions if all(h.shape)] or versions, key=repr)
        conflict = len(set(map(_essence, whole))) > 1
        images.append(
            replace(whole[0], reason=Reason(ReasonCode.SAME_UID)) if conflict else whole[0]
        )
    return images


def doubt_crossed_sides(images: list[Header]) -> list[Header]:
    """The images of one exposure cannot be of different breasts."""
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
