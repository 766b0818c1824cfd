"""The side, view and modifiers of a mammogram (PS3.3 C.8.11.7; CID 4014 and 4015)."""

from dataclasses import dataclass

from pydicom import Dataset

from cemnode.study.attributes import items, number, text
from cemnode.study.reasons import Reason, ReasonCode

# Name: SNOMED CT code, older SRT code, meaning.
VIEWS = {
    "CC": ("399162004", "R-10242", "cranio-caudal"),
    "MLO": ("399368009", "R-10226", "medio-lateral oblique"),
    "ML": ("399260004", "R-10224", "medio-lateral"),
    "LM": ("399352003", "R-10228", "latero-medial"),
    "LMO": ("399099002", "R-10230", "latero-medial oblique"),
    "FB": ("399196006", "R-10244", "caudo-cranial"),
    "XCCL": ("399192008", "R-1024A", "cranio-caudal exaggerated laterally"),
    "XCCM": ("399101009", "R-1024B", "cranio-caudal exaggerated medially"),
    "XCC": ("399265009", "R-102CF", "exaggerated cranio-caudal"),
    "SIO": ("399188001", "R-102D0", "superolateral to inferomedial oblique"),
    "ISO": ("441555000", "R-40AAA", "inferomedial to superolateral oblique"),
    "SPECIMEN": ("127457009", "G-8310", "tissue specimen from breast"),
}
MODIFIERS = {
    "spot compression": ("399055006", "R-102D7"),
    "magnification": ("399163009", "R-102D6"),
    "implant displaced": ("399209000", "R-102D5"),
    "cleavage": ("399161006", "R-102D2"),
    "axillary tail": ("399011000", "R-102D1"),
    "rolled lateral": ("399197002", "R-102D3"),
    "rolled medial": ("399226006", "R-102D4"),
    "rolled superior": ("415670009", "R-102C9"),
    "rolled inferior": ("414493004", "R-102CA"),
    "tangential": ("399110001", "R-102C2"),
    "nipple in profile": ("442581004", "R-40AB3"),
    "anterior compression": ("441752004", "P2-00161"),
    "infra-mammary fold": ("442593008", "R-40ABE"),
    "axillary tissue": ("442580003", "R-40AB2"),
}
UNKNOWN_MODIFIER = "unknown modifier"

# SCT and SRT values cannot collide, so the scheme, which GE writes as SNM3, is not needed.
_VIEW_OF_CODE = {code: name for name, codes in VIEWS.items() for code in codes[:2]}
_VIEW_OF_CODE |= {"Y-X1770": "XCCL", "Y-X1771": "XCCM"}
_MODIFIER_OF_CODE = {code: name for name, codes in MODIFIERS.items() for code in codes}


@dataclass(frozen=True, order=True)
class Position:
    """Laterality (L, R or B) and view are empty when the header does not settle them."""

    laterality: str
    view: str
    modifiers: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = f"{self.laterality or '?'} {self.view or '?'}"
        return f"{name} ({', '.join(self.modifiers)})" if self.modifiers else name


STANDARD_POSITIONS = tuple(Position(side, view) for side in "RL" for view in ("CC", "MLO"))


def read_position(dataset: Dataset) -> tuple[Position, Reason | None]:
    """The position, and what casts doubt on it, if anything does."""
    written_side, written_view = _split_view_position(text(dataset, "ViewPosition").upper())
    stated = (text(dataset, "ImageLaterality"), text(dataset, "Laterality"), written_side)
    sides = {side.upper() for side in stated} & {"L", "R", "B"}
    coded = items(dataset, "ViewCodeSequence")[:1]
    view = (_VIEW_OF_CODE.get(_code(coded[0]), "") if coded else "") or written_view

    modifiers = {
        _MODIFIER_OF_CODE.get(_code(item), UNKNOWN_MODIFIER)
        for holder in (*coded, dataset)
        for item in items(holder, "ViewModifierCodeSequence")
    }
    if (number(dataset, "EstimatedRadiographicMagnificationFactor") or 1) >= 1.3:
        modifiers.add("magnification")
    if "SPOT" in text(dataset, "PaddleDescription").upper():
        modifiers.add("spot compression")

    doubt = None
    if len(sides) > 1:
        doubt = Reason(ReasonCode.CONFLICTING_LATERALITY, (" and ".join(sorted(sides)),))
    elif not sides and view != "SPECIMEN":
        doubt = Reason(ReasonCode.NO_LATERALITY)
    elif not view:
        doubt = Reason(ReasonCode.NO_VIEW)
    elif written_view not in ("", view) and not ("CC" in view and "CC" in written_view):
        doubt = Reason(ReasonCode.CONFLICTING_VIEWS, (view, "View Position", written_view))
    side = sides.pop() if len(sides) == 1 else ""
    return Position(side, view, tuple(sorted(modifiers))), doubt


def _code(item: Dataset) -> str:
    return text(item, "CodeValue").upper()


def _split_view_position(written: str) -> tuple[str, str]:
    """Some systems put the side in front, as in RCC."""
    if written in VIEWS:
        return "", written
    if written[:1] in ("L", "R") and written[1:].strip() in VIEWS:
        return written[0], written[1:].strip()
    return "", ""
