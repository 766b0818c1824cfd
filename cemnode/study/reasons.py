"""Why an object is set aside or a view is not assessed: fixed codes, and the words for them."""

from dataclasses import dataclass
from enum import StrEnum


class ReasonCode(StrEnum):
    """The values are stored and appear in `result.json`, so they never change."""

    # The object is not part of a routine CEM view.
    NOT_A_MAMMOGRAM = "not_a_mammogram"
    ORDINARY_MAMMOGRAM = "ordinary_mammogram"
    QUALITY_CONTROL = "quality_control"
    BIOPSY = "biopsy"
    TOMOSYNTHESIS = "tomosynthesis"
    PRE_CONTRAST = "pre_contrast"
    SUM_OF_EXPOSURES = "sum_of_exposures"
    SECONDARY_COPY = "secondary_copy"
    SITE_RULE = "site_rule"
    REJECTION_NOTE = "rejection_note"
    # Somebody withdrew it.
    REJECTED = "rejected"
    EXCLUDED = "excluded"
    # It is a CEM image that no view needs.
    REPEATED = "repeated"
    UNUSED_FOR_PROCESSING = "unused_for_processing"
    UNPAIRED = "unpaired"
    # The view is sound, but not one for these models.
    UNKNOWN_ROLE = "unknown_role"
    UNASSESSABLE_KIND = "unassessable_kind"
    NOT_OF_ONE_BREAST = "not_of_one_breast"
    NO_RECOMBINED = "no_recombined"
    RECOMBINED_FOR_PROCESSING = "recombined_for_processing"
    NO_LOW_ENERGY = "no_low_energy"
    # Something is damaged or contradictory.
    INCOMPLETE_HEADER = "incomplete_header"
    NO_LATERALITY = "no_laterality"
    CONFLICTING_LATERALITY = "conflicting_laterality"
    CROSSED_SIDES = "crossed_sides"
    NO_VIEW = "no_view"
    CONFLICTING_VIEWS = "conflicting_views"
    SAME_UID = "same_uid"
    SAME_PICTURE = "same_picture"
    UNUSABLE_IMAGE = "unusable_image"
    ANALYSIS_FAILED = "analysis_failed"
    # Nothing may be reported for the whole study.
    SEVERAL_PATIENTS = "several_patients"
    TOO_MANY_IMAGES = "too_many_images"


_FAULTS = {
    ReasonCode.INCOMPLETE_HEADER: "its header is incomplete or truncated",
    ReasonCode.NO_LATERALITY: "its laterality is not stated",
    ReasonCode.CONFLICTING_LATERALITY: "conflicting laterality: the header says both {}",
    ReasonCode.CROSSED_SIDES: (
        "conflicting laterality: another image of its exposure is of the other breast"
    ),
    ReasonCode.NO_VIEW: "its view is not stated, or has an unknown code",
    ReasonCode.CONFLICTING_VIEWS: "conflicting views: the code says {} and {} says {}",
    ReasonCode.SAME_UID: "different images were received under one SOP Instance UID",
    ReasonCode.SAME_PICTURE: "its picture also came as another side, view or patient",
    ReasonCode.UNUSABLE_IMAGE: "{}",
    ReasonCode.ANALYSIS_FAILED: "{}",
    ReasonCode.SEVERAL_PATIENTS: "the study holds more than one patient (by {})",
    ReasonCode.TOO_MANY_IMAGES: "the study has more than the limit of {} CEM images",
}
_SENTENCES = _FAULTS | {
    ReasonCode.NOT_A_MAMMOGRAM: "not a 2D mammogram ({})",
    ReasonCode.ORDINARY_MAMMOGRAM: "an ordinary mammogram, with no contrast term in its Image Type",
    ReasonCode.QUALITY_CONTROL: "a quality control image",
    ReasonCode.BIOPSY: "a biopsy image",
    ReasonCode.TOMOSYNTHESIS: "a tomosynthesis image",
    ReasonCode.PRE_CONTRAST: "taken before contrast",
    ReasonCode.SUM_OF_EXPOSURES: "a sum of exposures",
    ReasonCode.SECONDARY_COPY: "a secondary copy",
    ReasonCode.SITE_RULE: "site rule {}",
    ReasonCode.REJECTION_NOTE: "a rejection note ({})",
    ReasonCode.REJECTED: "rejected by a note ({})",
    ReasonCode.EXCLUDED: "excluded by an admin",
    ReasonCode.REPEATED: "the same image came before under another UID",
    ReasonCode.UNUSED_FOR_PROCESSING: "a For Processing {} image, which no model uses",
    ReasonCode.UNPAIRED: "an {} image that cannot be paired with certainty",
    ReasonCode.UNKNOWN_ROLE: "its Image Type does not tell LE, HE and REC apart; add a site rule",
    ReasonCode.UNASSESSABLE_KIND: "the models were not trained on {} images",
    ReasonCode.NOT_OF_ONE_BREAST: "what it shows cannot be attributed to one breast",
    ReasonCode.NO_RECOMBINED: "no recombined image was received",
    ReasonCode.RECOMBINED_FOR_PROCESSING: (
        "its recombined image is For Processing, which the models never saw"
    ),
    ReasonCode.NO_LOW_ENERGY: (
        "the models need a low-energy image, and none could be paired with certainty"
    ),
}


@dataclass(frozen=True)
class Reason:
    """Programs decide by `code`. `str(reason)` is the sentence for people, with `details` in it."""

    code: ReasonCode
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return _SENTENCES[self.code].format(*self.details)

    @property
    def is_fault(self) -> bool:
        """Whether it tells of damage or a contradiction, rather than of what is not analysed."""
        return self.code in _FAULTS
