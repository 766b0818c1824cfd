"""Sort the objects of a study into views to analyse, views not assessed, and the rest."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from cemnode.study.conflicts import doubt_crossed_sides, one_per_uid
from cemnode.study.header import Header
from cemnode.study.pairing import pair
from cemnode.study.patient import differing_attributes
from cemnode.study.position import STANDARD_POSITIONS, Position
from cemnode.study.roles import Role

MAX_CEM_IMAGES = 400  # pairing is quadratic; a real study has a few dozen


@dataclass(frozen=True)
class View:
    """One exposure of one position. Retakes and delayed repeats are views of their own."""

    label: str
    recombined: Header
    low_energy: Header | None = None
    high_energy: Header | None = None

    @property
    def position(self) -> Position:
        return self.recombined.position


@dataclass(frozen=True)
class Omission:
    """A CEM view that was received and is not assessed."""

    label: str
    image: Header
    reason: str
    may_complete: bool = False  # another image could still make it usable


@dataclass
class Grouping:
    views: list[View] = field(default_factory=list)
    not_assessed: list[Omission] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)  # reasons by UID
    refusal: str = ""  # why nothing may be reported for the whole study

    @property
    def missing_positions(self) -> list[Position]:
        came = {view.position for view in self.views}
        came |= {omission.image.position for omission in self.not_assessed}
        return [position for position in STANDARD_POSITIONS if position not in came]

    @property
    def has_standard_views(self) -> bool:
        return {view.position for view in self.views} >= set(STANDARD_POSITIONS)


def group_study(headers: Sequence[Header], channels: Collection[Role]) -> Grouping:
    """`channels` are what the models need. The order of `headers` makes no difference."""
    images = one_per_uid(header for header in headers if header.is_cem)
    grouping = Grouping(set_aside={h.uid: h.reason for h in headers if not h.is_cem})
    # Other devices spell names their own way, so their objects' names are not compared.
    patients = {h.patient if h.is_cem else replace(h.patient, name="") for h in headers}
    if differing := differing_attributes(patients):
        grouping.refusal = f"the study holds more than one patient (by {' and '.join(differing)})"
    elif len(images) > MAX_CEM_IMAGES:
        grouping.refusal = f"the study has more than the limit of {MAX_CEM_IMAGES} CEM images"
    else:
        by_position = defaultdict(list)
        for image in sorted(doubt_crossed_sides(images), key=_chronological):
            by_position[image.position].append(image)
        for position in sorted(by_position, key=_hanging_order):
            _group_position(by_position[position], channels, grouping)
    return grouping


def _group_position(images: list[Header], channels: Collection[Role], grouping: Grouping) -> None:
    def having(role: Role, for_processing: bool) -> list[Header]:
        return [i for i in images if i.role is role and i.for_processing == for_processing]

    recombined = having(Role.RECOMBINED, False)
    low_energy = having(Role.LOW_ENERGY, False)
    high_energy = having(Role.HIGH_ENERGY, False) or having(Role.HIGH_ENERGY, True)
    lows, highs = pair(recombined, low_energy), pair(recombined, high_energy)
    used = {image.uid for image in (*recombined, *lows.values(), *highs.values())}
    unknown = [image for image in images if image.role is Role.OTHER]

    # Each kind of image counts the exposures. A count above REC's shows that some lack it.
    raw = having(Role.RECOMBINED, True)
    kinds = [raw, low_energy, high_energy, having(Role.LOW_ENERGY, True)]
    witnesses = max(kinds, key=len)
    surplus = max(0, len(witnesses) - len(recombined) - len(unknown))
    orphans = [image for image in witnesses if image.uid not in used][::-1][:surplus][::-1]

    exposures = sorted([*recombined, *orphans, *unknown], key=_chronological)
    for number, image in enumerate(exposures, 1):
        label = f"{image.position} #{number}" if len(exposures) > 1 else str(image.position)
        low = lows.get(image.uid)
        if image.reason:
            grouping.not_assessed.append(Omission(label, image, image.reason))
        elif image not in recombined:
            reason = "no recombined image was received"
            if witnesses is raw:
                reason = "its recombined image is For Processing, which the models never saw"
            grouping.not_assessed.append(Omission(label, image, reason, may_complete=True))
        elif Role.LOW_ENERGY in channels and (low is None or low.reason):
            reason = "the models need a low-energy image, and none could be paired with certainty"
            grouping.not_assessed.append(Omission(label, image, reason, may_complete=True))
        else:
            grouping.views.append(View(label, image, low, highs.get(image.uid)))

    for image in images:
        if image.uid not in used and image not in exposures:
            grouping.set_aside[image.uid] = (
                f"a For Processing {image.role} image, which no model uses"
                if image.for_processing
                else f"an {image.role} image that cannot be paired with certainty"
            )


def _chronological(image: Header) -> tuple[datetime, str]:
    return image.acquired or datetime.max, image.uid


def _hanging_order(position: Position) -> tuple[bool, bool, Position]:
    return position.laterality != "R", position not in STANDARD_POSITIONS, position
