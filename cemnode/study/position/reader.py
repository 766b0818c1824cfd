"""Find an image's position in its codes, its free text and the site's rules."""

from collections.abc import Sequence

from pydicom import Dataset

from cemnode.study.attributes import items, number, text, texts
from cemnode.study.classification import fits
from cemnode.study.position import (
    MAGNIFICATION,
    MODIFIERS,
    PARTIAL_VIEW,
    UNKNOWN_MODIFIER,
    VIEWS,
    Position,
)
from cemnode.study.position.free_text import named_modifiers, parse
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import SiteRule

LEAST_MAGNIFICATION = 1.3  # a magnification stand gives 1.5 or more, a contact view about 1.1

# SCT and SRT values cannot collide, so the scheme, which GE writes as SNM3, is not needed.
_VIEW_OF_CODE = {code: name for name, codes in VIEWS.items() for code in codes[:2]}
_VIEW_OF_CODE |= {"Y-X1770": "XCCL", "Y-X1771": "XCCM"}
_MODIFIER_OF_CODE = {code: name for name, codes in MODIFIERS.items() for code in codes}


def read_position(
    dataset: Dataset, rules: Sequence[SiteRule] = ()
) -> tuple[Position, Reason | None]:
    """The position, and the reason to doubt it, if there is one."""
    fitting = [rule for rule in rules if (rule.side or rule.view) and fits(rule, dataset)]
    rule_side = next((rule.side for rule in fitting if rule.side), None)
    rule_view = next((rule.view for rule in fitting if rule.view), None)

    view_item = next(iter(items(dataset, "ViewCodeSequence")), Dataset())
    meaning = parse(text(view_item, "CodeMeaning"))
    view_position = parse(" ".join(texts(dataset, "ViewPosition")))
    coded_view = _VIEW_OF_CODE.get(_code(view_item)) or meaning.view
    written_view = rule_view or view_position.view
    view = coded_view or written_view
    if view == "CC" and written_view.startswith("XCC"):
        view = written_view
    sides = _stated_sides(dataset) | meaning.sides | view_position.sides
    modifiers = _modifiers(dataset, view_item) | meaning.modifiers | view_position.modifiers

    # Fujifilm names the position here. Nobody corrects it with the image, so it only fills gaps.
    description = parse(text(dataset, "AcquisitionDeviceProcessingDescription"))
    view = view or description.view
    if description.view and description.view == view:
        modifiers |= description.modifiers
        if not (sides or rule_side):
            sides = description.sides
    if rule_side:
        sides.add(rule_side)
    modifiers |= _described_modifiers(dataset, sides, view)

    doubt = None
    if len(sides) > 1:
        doubt = Reason(ReasonCode.CONFLICTING_LATERALITY, (" and ".join(sorted(sides)),))
    elif not sides and view != "SPECIMEN":
        doubt = Reason(ReasonCode.NO_LATERALITY)
    elif not view:
        doubt = Reason(ReasonCode.NO_VIEW)
    elif written_view and not _are_alike(view, written_view):
        source = "a site rule" if rule_view else "View Position"
        doubt = Reason(ReasonCode.CONFLICTING_VIEWS, (view, source, written_view))

    side = sides.pop() if len(sides) == 1 else ""
    return Position(side, view, tuple(sorted(modifiers))), doubt


def _stated_sides(dataset: Dataset) -> set[str]:
    sides = set()
    for keyword in ("ImageLaterality", "Laterality"):
        value = text(dataset, keyword).upper()
        sides |= {"B"} if value == "B" else parse(value).sides
    return sides


def _modifiers(dataset: Dataset, view_item: Dataset) -> set[str]:
    """Anonymisers remove codes, so any one sign of a modifier is enough."""
    modifiers = set()
    for holder in (view_item, dataset):
        for item in items(holder, "ViewModifierCodeSequence"):
            if _code(item) in _MODIFIER_OF_CODE:
                modifiers.add(_MODIFIER_OF_CODE[_code(item)])
            else:
                modifiers |= named_modifiers(text(item, "CodeMeaning")) or {UNKNOWN_MODIFIER}
    for keyword in ("PaddleDescription", "AcquisitionDeviceProcessingDescription"):
        modifiers |= named_modifiers(text(dataset, keyword))
    if _magnification(dataset) >= LEAST_MAGNIFICATION:
        modifiers.add(MAGNIFICATION)
    if _is_tile(dataset):
        modifiers.add(PARTIAL_VIEW)
    return modifiers


def _described_modifiers(dataset: Dataset, sides: set[str], view: str) -> set[str]:
    """A series or protocol may hold several views, so its name counts only if it names this one."""
    modifiers = set()
    for keyword in ("SeriesDescription", "ProtocolName"):
        wording = parse(text(dataset, keyword))
        if view and wording.view == view and wording.sides <= sides:
            modifiers |= wording.modifiers
    return modifiers


def _magnification(dataset: Dataset) -> float:
    if factor := number(dataset, "EstimatedRadiographicMagnificationFactor"):
        return factor
    to_detector = number(dataset, "DistanceSourceToDetector")
    to_breast = number(dataset, "DistanceSourceToPatient")
    return to_detector / to_breast if to_detector and to_breast else 1


def _is_tile(dataset: Dataset) -> bool:
    stated = text(dataset, "PartialView").upper()
    is_described = not stated and text(dataset, "PartialViewDescription")
    return bool(stated == "YES" or is_described or items(dataset, "PartialViewCodeSequence"))


def _are_alike(first: str, second: str) -> bool:
    """Equipment writes CC for the exaggerated views too."""
    return first == second or ("CC" in first and "CC" in second)


def _code(item: Dataset) -> str:
    return text(item, "CodeValue").upper()
