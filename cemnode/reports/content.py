"""The content items of a Structured Report (PS3.3 C.17.3)."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from pydicom.valuerep import format_number_as_ds

from cemnode.analysis.results import Box
from cemnode.reports import codes
from cemnode.reports.codes import Code
from cemnode.reports.encoding import Item, item
from cemnode.study.header import Header

CONTAINS, MODIFIER, PROPERTY = "CONTAINS", "HAS CONCEPT MOD", "HAS PROPERTIES"
OBSERVATION, ACQUISITION = "HAS OBS CONTEXT", "HAS ACQ CONTEXT"
INFERRED, SELECTED = "INFERRED FROM", "SELECTED FROM"

Point = tuple[float, float]


def container(
    relationship: str | None,
    name: Code,
    children: Iterable[Item],
    template: str = "",
    continuity: str = "SEPARATE",
) -> Item:
    """The root has no relationship."""
    named = [item(MappingResource="DCMR", TemplateIdentifier=template)] if template else None
    values = {"ContinuityOfContent": continuity, "ContentTemplateSequence": named}
    return _node(relationship, "CONTAINER", name, children, **values)


def coded(relationship: str, name: Code, value: Code, children: Iterable[Item] = ()) -> Item:
    return _node(relationship, "CODE", name, children, ConceptCodeSequence=[concept(value)])


def text(relationship: str, name: Code, value: str) -> Item:
    return _node(relationship, "TEXT", name, (), TextValue=value)


def uid_reference(relationship: str, name: Code, uid: str) -> Item:
    return _node(relationship, "UIDREF", name, (), UID=uid)


def number(
    relationship: str, name: Code, value: float, unit: Code, children: Iterable[Item] = ()
) -> Item:
    measured = item(
        NumericValue=format_number_as_ds(float(value)),
        FloatingPointValue=float(value),
        MeasurementUnitsCodeSequence=[concept(unit)],
    )
    return _node(relationship, "NUM", name, children, MeasuredValueSequence=[measured])


def image(
    relationship: str, name: Code | None, header: Header, children: Iterable[Item] = ()
) -> Item:
    source = item(ReferencedSOPClassUID=header.sop_class_uid, ReferencedSOPInstanceUID=header.uid)
    return _node(relationship, "IMAGE", name, children, ReferencedSOPSequence=[source])


def coordinates(relationship: str, name: Code, points: list[Point], on_image: Item) -> Item:
    kind = "POLYLINE" if len(points) > 1 else "POINT"
    data = tuple(value for point in points for value in point)
    return _node(relationship, "SCOORD", name, [on_image], GraphicType=kind, GraphicData=data)


def by_reference(relationship: str, position: tuple[int, ...]) -> Item:
    return item(RelationshipType=relationship, ReferencedContentItemIdentifier=position)


def language() -> Item:
    return coded(MODIFIER, codes.LANGUAGE, codes.ENGLISH)


def algorithm(relationship: str, name: str, version: str) -> list[Item]:
    return [
        text(relationship, codes.dcm("111001", "Algorithm Name"), name),
        text(relationship, codes.dcm("111003", "Algorithm Version"), version),
    ]


def outline(box: Box) -> list[Point]:
    x0, y0, x1, y1 = box
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]


@lru_cache(maxsize=256)
def concept(code: Code) -> Item:
    return item(CodeValue=code.value, CodingSchemeDesignator=code.scheme, CodeMeaning=code.meaning)


def _node(
    relationship: str | None, kind: str, name: Code | None, children: Iterable[Item], **values: Any
) -> Item:
    return item(
        RelationshipType=relationship,
        ValueType=kind,
        ConceptNameCodeSequence=[concept(name)] if name else None,
        ContentSequence=list(children) or None,
        **values,
    )
