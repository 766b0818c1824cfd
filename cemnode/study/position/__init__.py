"""The side, view and modifiers of a mammogram (PS3.3 C.8.11.7; CID 4014 and 4015)."""

from dataclasses import dataclass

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
# The names of modifiers are stored and appear in `result.json`, so they never change.
SPOT_COMPRESSION = "spot compression"
MAGNIFICATION = "magnification"
IMPLANT_DISPLACED = "implant displaced"
CLEAVAGE = "cleavage"
NIPPLE_IN_PROFILE = "nipple in profile"
MODIFIERS = {
    SPOT_COMPRESSION: ("399055006", "R-102D7"),
    MAGNIFICATION: ("399163009", "R-102D6"),
    IMPLANT_DISPLACED: ("399209000", "R-102D5"),
    CLEAVAGE: ("399161006", "R-102D2"),
    "axillary tail": ("399011000", "R-102D1"),
    "rolled lateral": ("399197002", "R-102D3"),
    "rolled medial": ("399226006", "R-102D4"),
    "rolled superior": ("415670009", "R-102C9"),
    "rolled inferior": ("414493004", "R-102CA"),
    "tangential": ("399110001", "R-102C2"),
    NIPPLE_IN_PROFILE: ("442581004", "R-40AB3"),
    "anterior compression": ("441752004", "P2-00161"),
    "infra-mammary fold": ("442593008", "R-40ABE"),
    "axillary tissue": ("442580003", "R-40AB2"),
}
# Modifiers that have no code. As with any modifier, such an image never stands for its whole view.
UNKNOWN_MODIFIER = "unknown modifier"
PARTIAL_VIEW = "partial view"  # one tile of a breast that is larger than the detector


@dataclass(frozen=True, order=True)
class Position:
    """How an image was taken. Laterality (L, R or B) and view are empty if they are not known."""

    laterality: str
    view: str
    modifiers: tuple[str, ...] = ()

    @property
    def is_routine(self) -> bool:
        """Whether the breast lies as its view's name says, neither rolled nor shown in part."""
        return set(self.modifiers) <= {NIPPLE_IN_PROFILE}

    @property
    def shows_whole_breast(self) -> bool:
        """Whether the picture can be expected to reach from the nipple to the chest wall."""
        return set(self.modifiers).isdisjoint({SPOT_COMPRESSION, MAGNIFICATION, PARTIAL_VIEW})

    @property
    def is_from_above(self) -> bool:
        """Whether the beam is vertical, so that the picture runs from outer to inner."""
        return self.view in ("CC", "FB", "XCC", "XCCL", "XCCM")

    def is_oriented_by(self, directions: tuple[str, ...]) -> bool:
        """Whether a Patient Orientation names the direction along the chest wall in this view."""
        along_wall = set("".join(each for each in directions if each[:1] not in ("A", "P")))
        if self.is_from_above:
            return bool(along_wall & set("LR")) and not along_wall & set("HF")
        return bool(along_wall & set("HF"))

    def __str__(self) -> str:
        name = f"{self.laterality or '?'} {self.view or '?'}"
        return f"{name} ({', '.join(self.modifiers)})" if self.modifiers else name


STANDARD_POSITIONS = tuple(Position(side, view) for side in "RL" for view in ("CC", "MLO"))
