"""Which part of a contrast-enhanced exposure an object is, if any."""

from collections.abc import Sequence
from enum import StrEnum
from fnmatch import fnmatchcase

from pydantic import Field, field_validator
from pydicom import Dataset, uid
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR, tag_for_keyword

from cemnode.settings_file import Strict
from cemnode.study.attributes import text, texts

FOR_PRESENTATION = uid.DigitalMammographyXRayImageStorageForPresentation
FOR_PROCESSING = uid.DigitalMammographyXRayImageStorageForProcessing
MAMMOGRAM_CLASSES = (FOR_PRESENTATION, FOR_PROCESSING)


class Role(StrEnum):
    LOW_ENERGY = "LE"
    HIGH_ENERGY = "HE"
    RECOMBINED = "REC"
    OTHER = "other"


class SiteRule(Strict):
    """Gives `role` to mammograms in which every attribute in `match` fits its pattern."""

    role: Role
    match: dict[str, str] = Field(min_length=1)

    @field_validator("role", mode="before")
    @classmethod
    def _any_letter_case(cls, role: object) -> object:
        return {known.casefold(): known for known in Role}.get(str(role).casefold(), role)

    @field_validator("match")
    @classmethod
    def _known_keywords(cls, match: dict[str, str]) -> dict[str, str]:
        for keyword in match:
            if tag_for_keyword(keyword) is None or dictionary_VR(keyword) == "SQ":
                raise ValueError(f"{keyword} is not the keyword of a plain DICOM attribute")
        return match

    def fits(self, dataset: Dataset) -> bool:
        def one_fits(keyword: str, pattern: str) -> bool:
            values = texts(dataset, keyword)
            pattern = pattern.upper().replace("[", "[[]")  # only * and ? are special
            return any(fnmatchcase(v.upper(), pattern) for v in (*values, "\\".join(values)))

        return all(one_fits(keyword, pattern) for keyword, pattern in self.match.items())


_TERMS = {
    "SUBTRACTION": Role.RECOMBINED,
    "RECOMBINED": Role.RECOMBINED,
    "HIGH_ENERGY": Role.HIGH_ENERGY,
    "LOW_ENERGY": Role.LOW_ENERGY,
}
_NOT_ROUTINE_CEM = {
    ("STEREO_", "PREFIRE", "POSTFIRE", "POSTBIOPSY", "POSTMARKER"): "a biopsy image",
    ("TOMO", "GENERATED_2D"): "a tomosynthesis image",
    ("PRE_CONTRAST",): "taken before contrast",
    ("ADDITION",): "a sum of exposures",
}
_UNKNOWN_CONTRAST_TERMS = {"POST_CONTRAST", "IODINE", "CESM", "CEM"}


def classify(dataset: Dataset, rules: Sequence[SiteRule]) -> tuple[Role, str, bool]:
    """The role; for OTHER, why; and whether the object may be CEM all the same."""
    sop_class = uid.UID(text(dataset, "SOPClassUID"), validation_mode=IGNORE)
    if sop_class not in MAMMOGRAM_CLASSES:
        kind = sop_class.name if sop_class.keyword else "an unknown SOP class"
        return Role.OTHER, f"not a 2D mammogram ({kind})", False

    image_type = [term.upper() for term in texts(dataset, "ImageType")]
    terms = image_type[2:]
    # These come before site rules, which often match descriptions that such images share.
    for prefixes, reason in _NOT_ROUTINE_CEM.items():
        if any(term.startswith(prefixes) for term in terms):
            return Role.OTHER, reason, False
    for number, rule in enumerate(rules, 1):
        if rule.fits(dataset):
            return rule.role, f"site rule {number}" if rule.role is Role.OTHER else "", False
    if image_type[1:2] == ["SECONDARY"]:
        return Role.OTHER, "a secondary copy", False

    roles = {_TERMS[term] for term in terms if term in _TERMS}
    if Role.RECOMBINED in roles:
        return Role.RECOMBINED, "", False
    if len(roles) == 1:
        return roles.pop(), "", False
    if roles or _UNKNOWN_CONTRAST_TERMS.intersection(terms):
        return (
            Role.OTHER,
            "its Image Type does not tell LE, HE and REC apart; add a site rule",
            True,
        )
    return Role.OTHER, "an ordinary mammogram, with no contrast term in its Image Type", False
