"""Decide which marks of one breast show the same lesion."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import cv2
import numpy as np

from cemnode.analysis.lesions.sightings import Points, Projection, Sighting
from cemnode.analysis.results import Finding

TOUCHING_MM = 5  # marks of one view that are this close are parts of one lesion
# Compression moves a lesion, but leaves its depth behind the nipple about the same.
DEPTH_TOLERANCE = 0.225  # of the breast's length, between two views
SIZE_TOLERANCE = 0.15  # of the smaller one's span, in addition: a large lesion has no sharp centre
REPEAT_TOLERANCE = 0.2  # of the breast's length, in any direction, between repeats of one view


def join(marks: Mapping[Projection, Sequence[Finding]]) -> list[list[Sighting]]:
    """Each lesion's sightings, at most one a view. Both come strongest first."""
    sightings = [each for view, own in marks.items() for each in _sightings(view, own)]
    lesion_of = {sighting: [sighting] for sighting in sightings}
    for first, second in sorted(combinations(sightings, 2), key=lambda pair: _cost(*pair)):
        ours = lesion_of[first]
        theirs = lesion_of[second]
        if may_be_same(first, second) and _can_merge(ours, theirs):
            lesion_of |= dict.fromkeys(ours + theirs, ours + theirs)
    lesions = [lesion for sighting, lesion in lesion_of.items() if sighting is lesion[0]]
    ordered = [sorted(lesion, key=lambda sighting: -sighting.score) for lesion in lesions]
    return sorted(ordered, key=lambda lesion: -lesion[0].score)


def may_be_same(first: Sighting, second: Sighting) -> bool:
    """Whether two sightings lie where one lesion could show in their two views."""
    return _mismatch(first, second) <= 1


def _can_merge(ours: Sequence[Sighting], theirs: Sequence[Sighting]) -> bool:
    """Repeats of a view must agree. One pair of other views is enough, as repeats differ a bit."""
    return all(
        may_be_same(first, second)
        for first, second in product(ours, theirs)
        if first.projection.position == second.projection.position
    )


def _mismatch(first: Sighting, second: Sighting) -> float:
    """How far apart they lie, as a share of what is tolerated."""
    views = first.projection, second.projection
    if views[0] is views[1] or not all(view.position.shows_whole_breast for view in views):
        return np.inf
    leeway = SIZE_TOLERANCE * min(s.span / s.projection.extent_mm[0] for s in (first, second))
    if views[0].position != views[1].position:
        return abs(first.depth - second.depth) / (DEPTH_TOLERANCE + leeway)
    # Repeats are cropped alike, or have their nipple in the same place; a guessed one may jump.
    by_nipple = np.hypot(*(first.centre - second.centre))
    by_crop = np.hypot(*(_in_crop(first) - _in_crop(second)))
    return float(min(by_nipple, by_crop) / views[0].extent_mm[0] / (REPEAT_TOLERANCE + leeway))


def _in_crop(sighting: Sighting) -> Points:
    view = sighting.projection
    return (view.nipple.x, view.nipple.y) * view.extent_mm - sighting.centre


def _cost(first: Sighting, second: Sighting) -> float:
    """Among possible partners, strong ones of like size at a like depth are joined first."""
    sizes = abs(np.log((first.span + 1) / (second.span + 1)))
    return float(_mismatch(first, second) + sizes - first.score - second.score)


def _sightings(view: Projection, marks: Sequence[Finding]) -> list[Sighting]:
    found: list[Sighting] = []
    for mark in marks:
        own = Sighting(view, [mark])
        touched = [each for each in found if _gap(own, each) <= TOUCHING_MM]
        parts = [mark, *(part for each in touched for part in each.marks)]
        found = [each for each in found if each not in touched]
        found.append(Sighting(view, sorted(parts, key=lambda part: -part.score)))
    return found


def _gap(first: Sighting, second: Sighting) -> float:
    """The least distance between their outlines; negative where they overlap."""
    return min(
        -cv2.pointPolygonTest(polygon.astype(np.float32), point, measureDist=True)
        for one, other in ((first, second), (second, first))
        for polygon in one.polygons
        for point in np.concatenate(other.polygons).tolist()
    )
