"""Sides, views and modifiers written as text, such as `RMLO`, `LEFT CC` or `7.5CM SPTMAG`."""

import re
from typing import NamedTuple

from cemnode.study.position import (
    CLEAVAGE,
    IMPLANT_DISPLACED,
    MAGNIFICATION,
    MODIFIERS,
    SPOT_COMPRESSION,
    VIEWS,
)

MAX_LENGTH = 200  # the attributes read allow 64 characters at most

_SIDES = {"L": "L", "LT": "L", "LEFT": "L", "R": "R", "RT": "R", "RIGHT": "R"}
_VIEW_OF_PHRASE = {meaning: view for view, (_, _, meaning) in VIEWS.items()}
_VIEW_OF_PHRASE |= {"from below": "FB"}
# The labels of the American College of Radiology. Beside no view they mean something else.
_MODIFIER_OF_LABEL = {
    "M": MAGNIFICATION,
    "S": SPOT_COMPRESSION,
    "ID": IMPLANT_DISPLACED,
    "AT": "axillary tail",
    "TAN": "tangential",
    "RL": "rolled lateral",
    "RM": "rolled medial",
    "RS": "rolled superior",
    "RI": "rolled inferior",
}
# These are found inside words too, as in `CCSpot`, and mean the same in any attribute.
_MODIFIER_PATTERNS = {
    SPOT_COMPRESSION: re.compile("SPOT|SPT"),
    MAGNIFICATION: re.compile("(?<!I)MAG(?!E|NET)(NIF[A-Z]*)?"),
    CLEAVAGE: re.compile("(?<![A-Z])[LR]?CV(?![A-Z])"),
}


def _phrase(words: str) -> re.Pattern[str]:
    """Matches with or without the spaces and hyphens."""
    return re.compile(" ?".join(re.findall("[A-Z]+", words.upper())))


_VIEW_PHRASES = {
    _phrase(words): _VIEW_OF_PHRASE[words]
    for words in sorted(_VIEW_OF_PHRASE, key=len, reverse=True)
}
_MODIFIER_PHRASES = {_phrase(modifier): modifier for modifier in MODIFIERS}
# One word, such as RMCCID. A first L is a side only if the rest is a view, unlike in LM or LMO.
# A last letter, as in CCD or MLOE, is a side in some language or not one at all, and is ignored.
_LABELLED_VIEW = re.compile(
    r"(?P<side>LEFT|RIGHT|LT|RT|L|R)??"
    r"(?P<before>[MS]{0,2}?)"
    rf"(?P<view>{'|'.join(VIEWS)})"
    r"(?P<after>(?:ID|AT|TAN|R[LMSI])*)"
    r"(?:(?P<last_side>LEFT|RIGHT)|(?:(?<=CC)|(?<=MLO))[DEGILR])?"
)


class Wording(NamedTuple):
    """What a text says beyond doubt. It has no view if it names several."""

    sides: set[str]
    view: str
    modifiers: set[str]


def parse(text: str) -> Wording:
    """Read a text that describes a position. Words that are not known are passed over."""
    modifiers = named_modifiers(text)
    plain = _plain(text)
    for pattern in _MODIFIER_PATTERNS.values():
        plain = pattern.sub(" ", plain)
    for pattern, view in _VIEW_PHRASES.items():
        plain = pattern.sub(f" {view} ", plain)

    words = re.sub(r"(?<=XCC) L\b", "", plain).split()  # that L may be the one of XCCL
    sides = {_SIDES[word] for word in words if word in _SIDES}
    views = set()
    labels = set(words)
    for match in filter(None, map(_LABELLED_VIEW.fullmatch, words)):
        views.add(match["view"])
        sides.update(_SIDES[side] for side in match.group("side", "last_side") if side)
        labels.update(match["before"], re.findall("TAN|..", match["after"]))
    if views:
        modifiers.update(_MODIFIER_OF_LABEL[label] for label in labels & _MODIFIER_OF_LABEL.keys())

    view = views.pop() if len(views) == 1 else ""
    if view in ("ML", "LM") and "OBLIQ" in plain:
        view += "O"
    elif view == "CC" and ("EXAG" in plain or "X" in words):
        view = "XCC"
    return Wording(sides, view, modifiers)


def named_modifiers(text: str) -> set[str]:
    """The modifiers that any text names in words, such as a paddle's name or a code's meaning."""
    plain = _plain(text)
    found = {name for name, pattern in _MODIFIER_PATTERNS.items() if pattern.search(plain)}
    return found | {name for pattern, name in _MODIFIER_PHRASES.items() if pattern.search(plain)}


def _plain(text: str) -> str:
    """Words in capitals, one space apart."""
    return " ".join(re.findall(r"[^\W\d_]+", text[:MAX_LENGTH].upper()))
