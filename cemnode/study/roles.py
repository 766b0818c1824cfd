"""Which part of a contrast-enhanced exposure an object is, if any."""

from collections.abc import Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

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


class Classification(NamedTuple):
    role: Role
    why: str
    is_cem: bool = False  # also true for a contrast image of unknown role


def classify(dataset: Dataset, rules: Sequence[SiteRule]) -> Classification:
    sop_class = uid.UID(text(dataset, "SOPClassUID"), validation_mode=IGNORE)
    if sop_class not in MAMMOGRAM_CLASSES:
        kind = sop_class.name if sop_class.keyword else "an unknown SOP class"
        return Classification(Role.OTHER, f"not a 2D mammogram ({kind})")

    image_type = [term.upper() for term in texts(dataset, "ImageType")]
    terms = image_type[2:]
    # These come before site rules, which often match descriptions that such images share.
    for prefixes, reason in _NOT_ROUTINE_CEM.items():
        if any(term.startswith(prefixes) for term in terms):
            return Classification(Role.OTHER, reason)
    for number, rule in enumerate(rules, 1):
        if rule.fits(dataset):
            return Classification(rule.role, f"site rule {number}", rule.role is not Role.OTHER)
    if image_type[1:2] == ["SECONDARY"]:
        return Classification(Role.OTHER, "a secondary copy")

    found = {_TERMS[term]: term for term in terms if term in _TERMS}
    if Role.RECOMBINED in found or len(found) == 1:
        role = Role.RECOMBINED if Role.RECOMBINED in found else next(iter(found))
        return Classification(role, f"its Image Type has {found[role]}", is_cem=True)
    if found or _UNKNOWN_CONTRAST_TERMS.intersection(terms):
        why = "its Image Type does not tell LE, HE and REC apart; add a site rule"
        return Classification(Role.OTHER, why, is_cem=True)
    why = "an ordinary mammogram, with no contrast term in its Image Type"
    return Classification(Role.OTHER, why)
