"""From views to breasts and the study."""

from collections.abc import Sequence

from cemnode.analysis.bpe import combine
from cemnode.analysis.models import Models
from cemnode.analysis.results import (
    BreastResult,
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
    breasts = {
        side: BreastResult(score=max(view.score for view in own), bpe=combine([v.bpe for v in own]))
        for side, own in sides.items()
        if own
    }
    return StudyResult(
        study_instance_uid=study_uid,
        status=status,
        reasons=tuple(reasons),
        # Each breast weighs the same, however many views it has.
        bpe=combine([breast.bpe for breast in breasts.values()]) if breasts else None,
        bpe_sides_differ=len({breast.bpe.level for breast in breasts.values()}) > 1,
        breasts=breasts,
        views=tuple(views),
        missing_views=tuple(map(str, grouping.missing_positions)),
        not_assessed=tuple(map(_not_assessed, omissions)),
        set_aside=set_aside,
        models={m.task: ModelUsed(name=m.name, version=m.version) for m in models.manifests},
    )


def failed(study_uid: str, reason: str) -> StudyResult:
    """The result of a study about which nothing may be reported."""
    return StudyResult(study_instance_uid=study_uid, status=Status.FAILED, reasons=(reason,))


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
