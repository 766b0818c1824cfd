"""What an admin should do about a study."""

from cemnode.store.catalogue.lines import StudyDetail
from cemnode.store.states import State
from cemnode.study.reasons import ReasonCode

_CORRECT = "Correct the side or view in the PACS, and send the image again."
_SEND = "Send the missing images from the PACS, and a new version follows."
_RULE = "If these are CEM images, see cemnode inspect, add a site rule, and reprocess the study."
_UNSUITED = "The models cannot assess these views, so they are for a radiologist alone."
_RESEND = "Send the image again from the PACS, or exclude it."
_NONE_LEFT = "No CEM image is left. Send the corrected ones, if there are any."
_BY_CODE: dict[ReasonCode | None, str] = {
    ReasonCode.UNKNOWN_ROLE: _RULE,
    ReasonCode.UNASSESSABLE_KIND: _UNSUITED,
    ReasonCode.NOT_OF_ONE_BREAST: _UNSUITED,
    ReasonCode.NO_RECOMBINED: _SEND,
    ReasonCode.NO_LOW_ENERGY: _SEND,
    ReasonCode.RECOMBINED_FOR_PROCESSING: "Have the modality send its For Presentation images.",
    ReasonCode.NO_LATERALITY: _CORRECT,
    ReasonCode.CONFLICTING_LATERALITY: _CORRECT,
    ReasonCode.CROSSED_SIDES: _CORRECT,
    ReasonCode.NO_VIEW: _CORRECT,
    ReasonCode.CONFLICTING_VIEWS: _CORRECT,
    ReasonCode.ANALYSIS_FAILED: "Reprocess the study. If it fails again, exclude that image.",
}


def next_step(study: StudyDetail, lacks_output: bool) -> str:
    """A sentence or two, or nothing if the study needs nobody."""
    if study.disputes:
        return "Compare the copies, and keep the right one. The others are then deleted."
    if study.is_stale:
        return (
            "It waited for over a day, so the PACS may have a newer result, as after a restored "
            "backup. If it has, delete the study here. If not, reprocess it."
        )
    match study.state:
        case State.UNDELIVERED if lacks_output:
            return "Reprocess the study. If that output fails again, report it as a bug."
        case State.UNDELIVERED:
            return "Mend the destination, which cemnode check tries, and then resend the study."
        case State.WITHDRAWN if study.result:  # which then says why there is nothing to report
            return _NONE_LEFT
        case State.WITHDRAWN:
            return "Send corrected images, or reprocess the study to issue a result again."
        case State.WAITING | State.SENDING | State.COMPLETE:
            return ""
    return " ".join(_remedies(study))


def _remedies(study: StudyDetail) -> list[str]:
    if study.patients:
        return ["Exclude the objects that do not belong here, or have the PACS reject them."]
    result = study.result
    if result and result.not_assessed:
        remedies = [_BY_CODE.get(view.code, _RESEND) for view in result.not_assessed]
        return list(dict.fromkeys(remedies))
    if study.state is State.INCOMPLETE:
        return ["If the missing views were taken, send them, and a new version follows."]
    if study.state is not State.SKIPPED:
        return ["Send the whole study again, or reprocess it. The log has more on a failure."]
    if not study.images or any(image.is_rejected or image.is_excluded for image in study.images):
        return [_NONE_LEFT]
    return [_RULE]
