"""From views to breasts and the study."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from cemnode.analysis.bpe import combine
from cemnode.analysis.findings.outlines import longest_axis
from cemnode.analysis.models import Models
from cemnode.analysis.results import (
    Bpe,
    BreastResult,
    Lesion,
    ModelUsed,
    NotAssessed,
    Status,
    StudyResult,
    ViewResult,
)
from cemnode.study.grouping import Grouping, Omission
from cemnode.study.reasons import ReasonCode


def aggregate(
    study_uid: str,
    grouping: Grouping,
    views: Sequence[ViewResult],
    lesions: Sequence[Lesion],
    failures: Sequence[Omission],
    models: Models,
) -> StudyResult:
    """Combine the analysed `views`. `failures` are the views whose pixels proved unusable."""
    if grouping.refusal:
        return failed(study_uid, str(grouping.refusal))
    omissions = [*failures, *grouping.not_assessed]
    reasons = [f"{omission.label} not assessed: {omission.reason}" for omission in omissions]
    set_aside = {uid: str(grouping.set_aside[uid]) for uid in sorted(grouping.set_aside)}
    if views:
        status = Status.PARTIAL if omissions else Status.COMPLETE
    elif failures or any(omission.reason.is_fault for omission in omissions):
        status = Status.FAILED
    else:
        status = Status.SKIPPED
        causes = [r for r in grouping.set_aside.values() if r.code is not ReasonCode.REJECTION_NOTE]
        reasons = reasons or sorted(
            {f"no CEM image: {why}" for why in causes or set_aside.values()}
        )

    sides = {side: [view for view in views if view.laterality == side] for side in "RL"}
    spacings = {view.recombined.uid: view.recombined.spacing_mm for view in grouping.views}
    breasts = {
        side: BreastResult(
            score=max(view.score for view in own),
            bpe=combine([view.bpe for view in own]),
            lesion_count=sum(lesion.laterality == side for lesion in lesions),
            extent_mm=_extent_mm(own, spacings),
        )
        for side, own in sides.items()
        if own
    }
    grades = [breast.bpe for breast in breasts.values()]
    return StudyResult(
        study_instance_uid=study_uid,
        status=status,
        reasons=tuple(reasons),
        score=max((breast.score for breast in breasts.values()), default=None),
        bpe=study_bpe(grades) if grades else None,
        bpe_sides_differ=len({grade.level for grade in grades}) > 1,
        bpe_asymmetric=is_asymmetric(grades),
        breasts=breasts,
        views=tuple(views),
        lesions=tuple(lesions),
        missing_views=tuple(map(str, grouping.missing_positions)),
        not_assessed=tuple(map(_not_assessed, omissions)),
        set_aside=set_aside,
        models={m.task: ModelUsed(name=m.name, version=m.version) for m in models.manifests},
    )


def study_bpe(breasts: Sequence[Bpe]) -> Bpe:
    """The grade of a study, which is always that of one of its breasts.

    Each breast weighs the same, however many views it has. If together they would give a grade
    between theirs, the higher one is taken, as BI-RADS asks.
    """
    together = combine(breasts)
    if together.level in {breast.level for breast in breasts}:
        return together
    return max(breasts, key=lambda breast: breast.grade)


def is_asymmetric(breasts: Sequence[Bpe]) -> bool:
    """Whether two breasts are a whole grade apart, and not merely on two sides of a border."""
    if len(breasts) < 2:
        return False
    first, second = breasts
    levels_apart = abs(first.grade - second.grade)
    return levels_apart > 1 or (
        levels_apart == 1 and abs(first.mean_grade - second.mean_grade) >= 1
    )


def failed(study_uid: str, reason: str) -> StudyResult:
    """The result of a study about which nothing may be reported."""
    return StudyResult(study_instance_uid=study_uid, status=Status.FAILED, reasons=(reason,))


def _extent_mm(
    views: Sequence[ViewResult], spacings: Mapping[str, tuple[float, float] | None]
) -> float | None:
    spans = []
    for view in views:
        spacing = spacings[view.recombined_uid]
        polygons = [polygon for mark in view.marks for polygon in mark.outline or ()]
        if spacing and polygons:
            ends = longest_axis([np.multiply(polygon, spacing[::-1]) for polygon in polygons])
            spans.append(round(math.dist(*ends)))
    return max(spans, default=None)


def _not_assessed(omission: Omission) -> NotAssessed:
    position = omission.image.position
    return NotAssessed(
        label=omission.label,
        laterality=position.laterality,
        view=position.view,
        uid=omission.image.uid,
        reason=str(omission.reason),
        code=omission.reason.code,
    )
