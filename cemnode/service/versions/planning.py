"""Decide what an analysis calls for: a new result, withdrawals, both, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from cemnode.reports.kinds import WithdrawalCause
from cemnode.service.versions.situation import Candidate, Distribution, Situation
from cemnode.store.history.inputs import Inputs
from cemnode.store.sql.tables import Request

REPORTED_BEFORE = "these views were reported before the study was deleted here"
PART_OF_EARLIER = (
    "not sent, as a report from before the study was deleted here covers views that this one "
    "lacks; send the whole study again"
)
CANNOT_WITHDRAW = (
    "a report from before the study was deleted here went out under another patient; "
    "remove it in the PACS"
)
KEPT_ONLY = "analysed for the evaluation alone; studies reprocess issues a result"

Withdrawals = Sequence[tuple[Distribution, WithdrawalCause]]


@dataclass(frozen=True)
class Plan:
    """The withdrawals are issued in their order, and the result after them."""

    withdrawals: Withdrawals = ()
    result: Candidate | None = None
    stays_withdrawn: bool = False
    note: str = ""  # for the admin


def plan_versions(situation: Situation) -> Plan:
    """A result is issued exactly when its inputs have changed, or an admin asks.

    A silenced study gets one only in the place of one that proved wrong.
    """
    candidate = situation.candidate
    if situation.request == Request.WITHDRAW:
        return _plan_to_withdraw(situation)
    if candidate is None:
        return _plan_without_result(situation)
    if situation.request != Request.AGAIN and (plan := _plan_if_known(situation, candidate)):
        return plan
    withdrawals = _withdraw_others(situation, candidate)
    if situation.history.is_silenced and not _corrects_a_result(situation, candidate):
        return Plan(withdrawals, note=KEPT_ONLY)
    return Plan(withdrawals, candidate, note=_warning(situation))


def _corrects_a_result(situation: Situation, candidate: Candidate) -> bool:
    history = situation.history
    earlier = history.current.inputs if history.current else history.memory.inputs
    if earlier is None:
        return False
    inputs = candidate.inputs
    is_wrong = inputs.disprove(earlier, situation.rejected) or not inputs.has_order_of(earlier)
    return is_wrong or situation.request == Request.AGAIN


def _warning(situation: Situation) -> str:
    return CANNOT_WITHDRAW if situation.has_unknown_distribution else ""


def _plan_without_result(situation: Situation) -> Plan:
    history = situation.history
    if history.memory.is_withdrawn and not history.versions and situation.distributions:
        return _plan_to_withdraw(situation)  # as an admin asked while the study was deleted
    if situation.has_several_patients:
        return Plan(_withdraw_all(situation, WithdrawalCause.PATIENT_IN_DOUBT))
    # That the images of a deleted study have not come again says nothing against its report.
    earlier = history.memory.inputs
    if history.versions or (earlier and Inputs().disprove(earlier, situation.rejected)):
        is_withdrawn = bool(history.current and history.current.withdrawal)
        return Plan(_withdraw_all(situation, WithdrawalCause.IMAGES), stays_withdrawn=is_withdrawn)
    return Plan()


def _plan_if_known(situation: Situation, candidate: Candidate) -> Plan | None:
    """The plan if what was issued before rules out a new result, and otherwise None."""
    history = situation.history
    inputs = candidate.inputs
    rejected = situation.rejected
    if history.versions:
        current = history.current
        if current and current.withdrawal is WithdrawalCause.ADMIN:
            return _plan_if_uncorrected(situation, candidate, current.inputs)
        if current and not current.withdrawal and not inputs.differ_from(current.inputs, rejected):
            return Plan(note=_warning(situation))
        return None

    if history.memory.is_forgotten or not (earlier := history.memory.inputs):
        return None
    if history.memory.is_withdrawn:
        return _plan_if_uncorrected(situation, candidate, earlier)
    if not inputs.differ_from(earlier, rejected):
        return Plan(note=REPORTED_BEFORE)
    if inputs.cover(earlier, rejected):
        return None
    if inputs.disprove(earlier, rejected):
        return Plan(_withdraw_all(situation, WithdrawalCause.IMAGES), note=PART_OF_EARLIER)
    return Plan(note=PART_OF_EARLIER)


def _plan_if_uncorrected(
    situation: Situation, candidate: Candidate, earlier: Inputs
) -> Plan | None:
    """A further view does not mend what an admin has withdrawn. A settled correction may."""
    inputs = candidate.inputs
    is_corrected = inputs.disprove(earlier, situation.rejected) or not inputs.has_order_of(earlier)
    if is_corrected and not candidate.analysis.acceptance.is_disputed:
        return None
    return _plan_to_withdraw(situation)


def _plan_to_withdraw(situation: Situation) -> Plan:
    """An admin's withdrawal, for the destinations that are still owed it."""
    return Plan(_withdraw_all(situation, WithdrawalCause.ADMIN), stays_withdrawn=True)


def _withdraw_others(situation: Situation, candidate: Candidate) -> Withdrawals:
    others = [each for each in situation.distributions if not each.is_of(candidate.patient)]
    return [(each, WithdrawalCause.OTHER_PATIENT) for each in others if each.standing]


def _withdraw_all(situation: Situation, cause: WithdrawalCause) -> Withdrawals:
    owed = [each for each in situation.distributions if each.standing]
    # Even if it goes nowhere, a withdrawal cancels a result, and records an admin's decision.
    if (current := situation.history.current) and not owed:
        is_admins_first = cause is WithdrawalCause.ADMIN and current.withdrawal is not cause
        if is_admins_first or not current.withdrawal:
            owed = [situation.distributions[-1]]
    return [(each, cause) for each in owed]
