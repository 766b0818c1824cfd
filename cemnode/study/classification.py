"""Which part of a contrast-enhanced exposure an object is, if any."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from pydicom import Dataset, uid
from pydicom.config import IGNORE

from cemnode.study.attributes import items, text, texts
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role, SiteRule

FOR_PRESENTATION = uid.DigitalMammographyXRayImageStorageForPresentation
FOR_PROCESSING = uid.DigitalMammographyXRayImageStorageForProcessing
MAMMOGRAM_CLASSES = (FOR_PRESENTATION, FOR_PROCESSING)

_TERMS = {
    "SUBTRACTION": Role.RECOMBINED,
    "RECOMBINED": Role.RECOMBINED,
    "HIGH_ENERGY": Role.HIGH_ENERGY,
    "LOW_ENERGY": Role.LOW_ENERGY,
}
_NOT_ROUTINE_CEM = {
    ReasonCode.BIOPSY: ("STEREO", "BIOPSY", "PREFIRE", "POSTFIRE", "POSTBIOPSY", "POSTMARKER"),
    ReasonCode.TOMOSYNTHESIS: ("TOMO", "GENERATED_2D"),
    ReasonCode.PRE_CONTRAST: ("PRE_CONTRAST",),
    ReasonCode.SUM_OF_EXPOSURES: ("ADDITION",),
}
_UNKNOWN_CONTRAST_TERMS = {"POST_CONTRAST", "IODINE", "CESM", "CEM"}


class Classification(NamedTuple):
    """An object's role, and how it was found."""

    role: Role
    why: str  # for people only
    is_cem: bool  # also true for a contrast image of unknown role
    reason: Reason | None = None  # given exactly when the role is OTHER


def classify(dataset: Dataset, rules: Sequence[SiteRule]) -> Classification:
    """Find the role from the SOP class, Image Type and `rules`, as docs/images.md lists."""
    sop_class = uid.UID(text(dataset, "SOPClassUID"), validation_mode=IGNORE)
    if sop_class not in MAMMOGRAM_CLASSES:
        kind = sop_class.name if sop_class.keyword else "an unknown SOP class"
        return _other(ReasonCode.NOT_A_MAMMOGRAM, kind)

    # These come before site rules, which often match descriptions that such images share.
    for keyword in ("QualityControlImage", "QualityControlSubject"):
        if text(dataset, keyword).upper() == "YES":
            return _other(ReasonCode.QUALITY_CONTROL)
    image_type = [term.upper() for term in texts(dataset, "ImageType")]
    terms = image_type[2:]
    for code, prefixes in _NOT_ROUTINE_CEM.items():
        if any(term.startswith(prefixes) for term in terms):
            return _other(code)
    paddle = text(dataset, "PaddleDescription").upper()
    if items(dataset, "BiopsyTargetSequence") or "BIOPS" in paddle:
        return _other(ReasonCode.BIOPSY)

    for number, rule in enumerate(rules, 1):
        if rule.role and fits(rule, dataset):
            if rule.role is Role.OTHER:
                return _other(ReasonCode.SITE_RULE, str(number))
            return Classification(rule.role, f"site rule {number}", is_cem=True)
    if image_type[1:2] == ["SECONDARY"]:
        return _other(ReasonCode.SECONDARY_COPY)

    found = {_TERMS[term]: term for term in terms if term in _TERMS}
    if Role.RECOMBINED in found or len(found) == 1:
        role = Role.RECOMBINED if Role.RECOMBINED in found else next(iter(found))
        return Classification(role, f"its Image Type has {found[role]}", is_cem=True)
    if found or _UNKNOWN_CONTRAST_TERMS.intersection(terms):
        return _other(ReasonCode.UNKNOWN_ROLE, is_cem=True)
    return _other(ReasonCode.ORDINARY_MAMMOGRAM)


def fits(rule: SiteRule, dataset: Dataset) -> bool:
    """Whether each pattern fits one whole value, or all values joined by backslashes."""

    def one_fits(keyword: str, pattern: str) -> bool:
        values = texts(dataset, keyword)
        pattern = pattern.upper().replace("[", "[[]")  # only * and ? are special
        return any(fnmatchcase(v.upper(), pattern) for v in (*values, "\\".join(values)))

    return all(one_fits(keyword, pattern) for keyword, pattern in rule.match.items())


def _other(code: ReasonCode, *details: str, is_cem: bool = False) -> Classification:
    reason = Reason(code, details)
    return Classification(Role.OTHER, str(reason), is_cem, reason)
