"""Where in the breast a lesion lies.

Angles and positions are never exact. Each answer is therefore worked out over all their plausible
values, and given only if it is the same for all of them.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from cemnode.analysis.lesions.sightings import Projection, Sighting
from cemnode.analysis.results import Depth, Half, Quadrant

FROM_ABOVE = ("CC", "FB")
OBLIQUE = ("MLO", "LMO")
FROM_THE_SIDE = ("ML", "LM")
OBLIQUE_DEGREES = (30, 60)  # of the gantry, where the header does not state it
GANTRY_ERROR_DEGREES = 5  # the patient does not stand quite upright
TILT_ERROR_DEGREES = 5  # of the line from the nipple to the chest wall
BORDER_MM = 5  # a centre this near the border between two halves lies in neither
BORDER_SHARE = 0.15  # the same as a share of the lesion's span, if that is more
CENTRAL_MM = 15  # from the line behind the nipple, in every view
DEPTH_BORDER = 0.03  # of the breast's length
OBLIQUE_DEPTH_BORDER = 0.1  # without a view from above, where the chest wall is better known

T = TypeVar("T")


def nipple_distance_mm(sightings: Sequence[Sighting]) -> float | None:
    """The longest over the views, as a projection can only shorten it."""
    return max(
        (s.distance for s in _measurable(sightings) if s.projection.spacing_mm), default=None
    )


def depth(sightings: Sequence[Sighting]) -> Depth | None:
    """The third of the breast in which every view has the lesion."""
    usable = _measurable(sightings)
    is_seen_from_above = any(each.projection.position.is_from_above for each in usable)
    border = DEPTH_BORDER if is_seen_from_above else OBLIQUE_DEPTH_BORDER
    thirds = (
        np.searchsorted([1 / 3, 2 / 3], sighting.depth + error)
        for sighting, error in product(usable, (-border, border))
    )
    return _unanimous(list(Depth)[third] for third in thirds)


def quadrant_or_half(
    sightings: Sequence[Sighting], may_combine: bool
) -> tuple[Quadrant | None, Half | None]:
    """The quadrant, or else the half if that much is certain.

    `may_combine` is false if the sightings could be of different lesions. Then only the strongest
    one counts.
    """
    usable = _measurable(sightings if may_combine else sightings[:1])
    offsets = [offset for each in usable for offset in _offsets(each)]
    is_seen_twice = len({_family(each.projection) for each in usable}) > 1
    if is_seen_twice and max(map(abs, offsets)) <= CENTRAL_MM:
        return Quadrant.CENTRAL, None

    usable = [each for each in usable if each.projection.knows_top]
    border = max([BORDER_MM, *(BORDER_SHARE * each.span for each in usable)])
    outward = [
        offset
        for each in usable
        if _family(each.projection) == FROM_ABOVE
        for offset in _offsets(each)
    ]
    across = _half(outward, border, Half.OUTER, Half.INNER)
    up = _half(_upward(usable, outward), border, Half.UPPER, Half.LOWER)
    if up and across:
        return Quadrant(f"{up} {across}"), None
    return None, up or across


def _upward(sightings: Sequence[Sighting], outward: Sequence[float]) -> list[float]:
    """The plausible heights above the nipple.

    An oblique view mixes height with how far outward a lesion lies, so an outer lesion shows
    higher in it than it is. Without a view from above, it tells nothing of the height.
    """
    lateral = [each for each in sightings if _family(each.projection) == FROM_THE_SIDE]
    if lateral:
        return [offset for each in lateral for offset in _offsets(each)]
    return [
        (offset - out * np.cos(angle)) / np.sin(angle)
        for each in sightings
        if _family(each.projection) == OBLIQUE
        for offset, out, angle in product(_offsets(each), outward, _gantry_angles(each.projection))
    ]


def _gantry_angles(view: Projection) -> list[float]:
    """In radians. A stated angle that no oblique view has is taken for a placeholder."""
    stated = view.gantry_degrees
    if stated is None or not 20 <= stated <= 70:
        return list(np.radians(OBLIQUE_DEGREES))
    return list(np.radians([stated - GANTRY_ERROR_DEGREES, stated + GANTRY_ERROR_DEGREES]))


def _offsets(sighting: Sighting) -> list[float]:
    """The least and most that it may lie above the line behind the nipple, as hung."""
    tilt = sighting.projection.tilt
    error = np.radians(TILT_ERROR_DEGREES)
    return [sighting.above_nipple_line(angle) for angle in (tilt - error, tilt + error)]


def _half(offsets: Sequence[float], border: float, above: Half, below: Half) -> Half | None:
    return _unanimous(above if x > border else below if x < -border else None for x in offsets)


def _family(view: Projection) -> tuple[str, ...] | None:
    families = FROM_ABOVE, OBLIQUE, FROM_THE_SIDE
    return next((family for family in families if view.position.view in family), None)


def _measurable(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Those in a routine view whose nipple was found."""
    return [
        each
        for each in sightings
        if each.projection.nipple.is_found
        and each.projection.position.is_routine
        and _family(each.projection)
    ]


def _unanimous(answers: Iterable[T]) -> T | None:
    different = set(answers)
    return different.pop() if len(different) == 1 else None
