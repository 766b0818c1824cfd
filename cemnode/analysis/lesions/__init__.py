"""From the marks of a study's views to lesions: joined, measured, placed and described."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from cemnode.analysis.lesions import place
from cemnode.analysis.lesions.joining import join, may_be_same
from cemnode.analysis.lesions.sightings import Projection, Sighting
from cemnode.analysis.results import Finding, Lesion, LesionType
from cemnode.analysis.view import ViewAnalysis
from cemnode.imaging.frame import Orientation

MOST_UNLIKE = 3  # marks whose sizes differ by more than this factor may well be two lesions
# A lesion whose mass score lies between these gets no type. Two in three lesions are masses.
NON_MASS_BELOW = 0.55
MASS_ABOVE = 0.75


def find_lesions(views: Sequence[ViewAnalysis]) -> tuple[list[ViewAnalysis], list[Lesion]]:
    """The views with each mark numbered, and the study's lesions, strongest first."""
    projected = {_projection(view): view for view in views}
    joined = []
    for side in "RL":
        own = {p: v.result.marks for p, v in projected.items() if p.position.laterality == side}
        joined += join(own)
    joined.sort(key=lambda sightings: -sightings[0].score)
    labels = {projection: view.result.label for projection, view in projected.items()}
    lesions = [describe(number, each, joined, labels) for number, each in enumerate(joined, 1)]
    numbers = {
        (sighting.projection, mark): number
        for number, sightings in enumerate(joined, 1)
        for sighting in sightings
        for mark in sighting.marks
    }

    def numbered(projection: Projection, view: ViewAnalysis) -> ViewAnalysis:
        findings = tuple(
            finding.model_copy(update={"lesion": numbers.get((projection, finding))})
            for finding in view.result.findings
        )
        return replace(view, result=view.result.model_copy(update={"findings": findings}))

    return [numbered(*each) for each in projected.items()], lesions


def describe(
    number: int,
    sightings: Sequence[Sighting],
    all_lesions: Sequence[Sequence[Sighting]],
    labels: Mapping[Projection, str],
) -> Lesion:
    """One of `all_lesions`. `labels` names the views, in hanging order."""
    side = sightings[0].projection.position.laterality
    others = [each for lesion in all_lesions if lesion is not sightings for each in lesion]
    has_rival = any(
        may_be_same(own, other)
        for own, other in product(sightings, others)
        if other.projection.position.laterality == side
        and other.projection.position.view != own.projection.position.view
    )
    spans = [each.span for each in sightings]
    is_alike = max(spans) <= MOST_UNLIKE * min(spans)
    quadrant, half = place.quadrant_or_half(sightings, may_combine=is_alike and not has_rival)
    distance = place.nipple_distance_mm(sightings)
    diameter = max((each.diameter_mm for each in sightings if each.diameter_mm), default=None)
    seen_in = {each.projection for each in sightings}
    return Lesion(
        number=number,
        laterality=side,
        score=sightings[0].score,
        views=tuple(label for projection, label in labels.items() if projection in seen_in),
        type=lesion_type([each.marks[0] for each in sightings]),
        diameter_mm=diameter and round(diameter),
        quadrant=quadrant,
        half=half,
        depth=place.depth(sightings),
        nipple_distance_mm=distance and round(distance),
    )


def lesion_type(marks: Sequence[Finding]) -> LesionType | None:
    """From the mean mass score of a lesion's marks; None if that is unclear, or there is none."""
    scores = [mark.mass_score for mark in marks if mark.mass_score is not None]
    if not scores:
        return None
    mean = sum(scores) / len(scores)
    if mean > MASS_ABOVE:
        return LesionType.MASS
    return LesionType.NON_MASS if mean < NON_MASS_BELOW else None


def _projection(analysis: ViewAnalysis) -> Projection:
    header = analysis.view.recombined
    frame = analysis.image.maps.frame
    stated = Orientation.from_dicom(header.orientation, header.position.laterality)
    # Where the pixels overruled the header's orientation, none of it is trusted.
    knows_top = stated == frame.orientation and header.position.is_oriented_by(header.orientation)
    nipple = analysis.image.nipple
    return Projection(
        header.position, frame, nipple, header.spacing_mm, knows_top, header.gantry_degrees
    )
