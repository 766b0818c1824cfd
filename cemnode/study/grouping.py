"""Sort the objects of a study into views to analyse, views not assessed, and the rest."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cemnode.study.conflicts import apply_notes, doubt_crossed_sides, one_per_uid
from cemnode.study.exposures import share_modifiers
from cemnode.study.header import UNUSUAL_KINDS, Header, ImageKind
from cemnode.study.labels import view_labels
from cemnode.study.pairing import pair
from cemnode.study.patient import differing_attributes
from cemnode.study.position import STANDARD_POSITIONS, Position
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role

MAX_CEM_IMAGES = 400  # pairing is quadratic; a real study has a few dozen


@dataclass(frozen=True)
class View:
    """One exposure of one position. Retakes and delayed repeats are views of their own."""

    label: str
    recombined: Header
    low_energy: Header | None = None
    high_energy: Header | None = None
    lossy: bool = False  # an image that the models read has been through lossy compression

    @property
    def position(self) -> Position:
        """The side, view and modifiers that its images share."""
        return self.recombined.position


@dataclass(frozen=True)
class Omission:
    """A CEM view that was received and is not assessed."""

    label: str
    image: Header
    reason: Reason
    may_complete: bool = False  # another image could still make it usable


@dataclass
class Grouping:
    """What becomes of each object of a study."""

    views: list[View] = field(default_factory=list)
    not_assessed: list[Omission] = field(default_factory=list)
    set_aside: dict[str, Reason] = field(default_factory=dict)  # by SOP Instance UID
    refusal: Reason | None = None  # why nothing may be reported for the whole study

    @property
    def missing_positions(self) -> list[Position]:
        """The standard views that never came. A view with a modifier does not stand for one."""
        came = {view.position for view in self.views}
        came |= {omission.image.position for omission in self.not_assessed}
        return [position for position in STANDARD_POSITIONS if position not in came]

    @property
    def has_standard_views(self) -> bool:
        """Whether all four standard views are there to be analysed."""
        return {view.position for view in self.views} >= set(STANDARD_POSITIONS)


def group_study(
    headers: Sequence[Header],
    channels: Collection[Role],
    unassessable: Collection[ImageKind] = UNUSUAL_KINDS,
) -> Grouping:
    """Group for models that need `channels` and cannot assess the `unassessable` kinds.

    Every view returned is of one breast, L or R. The order of `headers` makes no difference.
    """
    headers = apply_notes(headers)
    images = one_per_uid(header for header in headers if header.is_cem)
    grouping = Grouping(set_aside={h.uid: h.reason for h in headers if h.reason and not h.is_cem})
    if differing := differing_attributes({header.patient for header in headers}):
        grouping.refusal = Reason(ReasonCode.SEVERAL_PATIENTS, (" and ".join(differing),))
    elif len(images) > MAX_CEM_IMAGES:
        grouping.refusal = Reason(ReasonCode.TOO_MANY_IMAGES, (str(MAX_CEM_IMAGES),))
    else:
        by_position = defaultdict(list)
        for image in sorted(share_modifiers(doubt_crossed_sides(images)), key=_chronological):
            by_position[image.position].append(image)
        for position in sorted(by_position, key=_hanging_order):
            _group_position(by_position[position], channels, unassessable, grouping)
    return grouping


def _group_position(
    images: list[Header],
    channels: Collection[Role],
    unassessable: Collection[ImageKind],
    grouping: Grouping,
) -> None:
    def having(role: Role, for_processing: bool = False) -> list[Header]:
        return [i for i in images if i.role is role and i.for_processing == for_processing]

    recombined = having(Role.RECOMBINED)
    low_energy = having(Role.LOW_ENERGY)
    high_energy = having(Role.HIGH_ENERGY) or having(Role.HIGH_ENERGY, for_processing=True)
    lows = pair(recombined, low_energy)
    highs = pair(recombined, high_energy)
    used = {image.uid for image in (*recombined, *lows.values(), *highs.values())}
    unknown = [image for image in images if image.role is Role.OTHER]

    # Each role counts the exposures. A count above REC's shows that some lack their REC image.
    raw_recombined = having(Role.RECOMBINED, for_processing=True)
    raw_low_energy = having(Role.LOW_ENERGY, for_processing=True)
    most_numerous = max(raw_recombined, low_energy, high_energy, raw_low_energy, key=len)
    surplus = len(most_numerous) - len(recombined) - len(unknown)
    unpaired = [image for image in most_numerous if image.uid not in used]
    without_recombined = unpaired[-surplus:] if surplus > 0 else []

    needs_low_energy = Role.LOW_ENERGY in channels
    exposures = sorted([*recombined, *without_recombined, *unknown], key=_chronological)
    for label, image in zip(view_labels(exposures), exposures, strict=True):
        low = lows.get(image.uid)
        reason = _why_unassessable(image, unassessable)
        if reason:
            grouping.not_assessed.append(Omission(label, image, reason))
        elif image in raw_recombined:
            reason = Reason(ReasonCode.RECOMBINED_FOR_PROCESSING)
            grouping.not_assessed.append(Omission(label, image, reason, may_complete=True))
        elif image not in recombined:
            reason = Reason(ReasonCode.NO_RECOMBINED)
            grouping.not_assessed.append(Omission(label, image, reason, may_complete=True))
        elif needs_low_energy and (low is None or _why_unassessable(low, unassessable)):
            reason = Reason(ReasonCode.NO_LOW_ENERGY)
            grouping.not_assessed.append(Omission(label, image, reason, may_complete=True))
        else:
            lossy = image.lossy or bool(needs_low_energy and low and low.lossy)
            grouping.views.append(View(label, image, low, highs.get(image.uid), lossy))

    for image in images:
        if image.uid not in used and image not in exposures:
            code = ReasonCode.UNUSED_FOR_PROCESSING if image.for_processing else ReasonCode.UNPAIRED
            grouping.set_aside[image.uid] = Reason(code, (image.role.value,))


def _why_unassessable(image: Header, unassessable: Collection[ImageKind]) -> Reason | None:
    if image.reason:
        return image.reason
    for kind in image.kinds:
        if kind in unassessable:
            return Reason(ReasonCode.UNASSESSABLE_KIND, (kind.words,))
    # Scores are given by breast, whatever the models were trained on.
    if image.position.laterality not in ("L", "R"):
        return Reason(ReasonCode.NOT_OF_ONE_BREAST)
    return None


def _chronological(image: Header) -> tuple[datetime, str]:
    return image.acquired or datetime.max, image.uid


def _hanging_order(position: Position) -> tuple[bool, bool, Position]:
    return position.laterality != "R", position not in STANDARD_POSITIONS, position
