"""The `cad_sr` output: a Mammography CAD SR (TID 4000), whose order and content are fixed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from highdicom import sr
from pydicom import Dataset

from cemnode import __version__
from cemnode.analysis.manifest import Manifest
from cemnode.analysis.results import Lesion, LesionType, StudyResult
from cemnode.reports import codes, wording
from cemnode.reports.codes import dcm, sct
from cemnode.reports.identity import Edition, Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.marks import Mark, Polyline
from cemnode.reports.report import Report
from cemnode.reports.source import Reference, item
from cemnode.reports.sr import items
from cemnode.reports.sr.document import document, library_entries
from cemnode.reports.sr.items import (
    CONTAINS,
    INFERRED,
    MODIFIER,
    PROPERTY,
    SELECTED,
    Relationship,
    node,
)
from cemnode.study.header import PRODUCT

# CID 6014 has no term for enhancement. This is its code for a mass-like spot in one image.
DENSITY = sct("129793001", "Mammography breast density")
MASS = sct("129788004", "Mammographic breast mass")  # for composite features only
LONG_AXIS = sct(codes.LONG_AXIS.value, "Long Axis")  # as validators of TID 1400 spell it
NONE_SUCCEEDED = dcm("111245", "No algorithms succeeded; without findings")
MUST_SHOW = dcm("111150", "Presentation Required: Rendering device is expected to present")


class _Algorithms(NamedTuple):
    """The concepts that tell the summary of detections from that of analyses."""

    summary: sr.CodedConcept
    successful: sr.CodedConcept
    failed: sr.CodedConcept
    performed: sr.CodedConcept
    task: sr.CodedConcept


_DETECTIONS = _Algorithms(
    summary=dcm("111064", "Summary of Detections"),
    successful=dcm("111063", "Successful Detections"),
    failed=dcm("111025", "Failed Detections"),
    performed=dcm("111022", "Detection Performed"),
    task=DENSITY,
)
_ANALYSES = _Algorithms(
    summary=dcm("111065", "Summary of Analyses"),
    successful=dcm("111062", "Successful Analyses"),
    failed=dcm("111024", "Failed Analyses"),
    performed=dcm("111004", "Analysis Performed"),
    task=dcm("111234", "Overall Impression/Recommendation Analysis"),
)


def build(report: Report) -> list[Dataset]:
    """The one CAD report of a result."""
    sections = [
        _summary(report),
        _performed(report, _DETECTIONS, report.models.detector.manifest),
        _performed(report, _ANALYSES, report.models.classifier.manifest),
    ]
    library = library_entries(report, codes.BREASTS)
    return [_report(report.edition, library, sections, report.evidence)]


def build_not_attempted(edition: Edition, text: str, images: Sequence[Reference]) -> Dataset:
    """A CAD report in which no algorithm stands for `images`, and `text` says why."""
    status = dcm("111225", "Not Attempted")
    sections = [
        _described(NONE_SUCCEEDED, text, _algorithm(PRODUCT, __version__)),
        items.code(_DETECTIONS.summary, status, CONTAINS),
        items.code(_ANALYSES.summary, status, CONTAINS),
    ]
    return _report(edition, [items.image(image, CONTAINS) for image in images], sections, images)


def _report(
    edition: Edition,
    library: Iterable[Dataset],
    sections: Iterable[Dataset],
    evidence: Sequence[Reference],
) -> Dataset:
    entries = [node(entry) for entry in library]
    for entry in entries:
        del entry.ConceptNameCodeSequence  # TID 4020 gives an image none
    root = sr.ContainerContentItem(
        dcm("111036", "Mammography CAD Report"), is_content_continuous=False, template_id="4000"
    )
    children = [items.language(), items.container(codes.IMAGE_LIBRARY, entries), *sections]
    return document(Series.new(edition, OutputKind.CAD_SR), node(root, children), evidence)


def _summary(report: Report) -> Dataset:
    impressions = [_impression(report, lesion) for lesion in report.result.lesions]
    children = [*_detector(report), *impressions]
    return _described(_outcome(report.result, bool(impressions)), wording.as_text(report), children)


def _described(outcome: sr.CodedConcept, text: str, children: Iterable[Dataset]) -> Dataset:
    name = dcm("111017", "CAD Processing and Findings Summary")
    description = items.text(dcm("111033", "Impression Description"), text, PROPERTY)
    return node(items.code(name, outcome, CONTAINS), [description, *children])


def _outcome(result: StudyResult, has_marks: bool) -> sr.CodedConcept:
    ending = "with findings" if has_marks else "without findings"
    if not result.views:
        return NONE_SUCCEEDED
    if result.not_assessed:
        return dcm("111244" if has_marks else "111243", f"Not all algorithms succeeded; {ending}")
    return dcm("111242" if has_marks else "111241", f"All algorithms succeeded; {ending}")


def _impression(report: Report, lesion: Lesion) -> Dataset:
    marks = [mark for mark in report.marks if mark.lesion == lesion]
    name = dcm("111034", "Individual Impression/Recommendation")
    return items.container(name, [_must_show(), _feature(report, marks, CONTAINS)], INFERRED)


def _feature(report: Report, marks: Sequence[Mark], relationship: Relationship) -> Dataset:
    """The finding of a single mark, or the composite feature of several marks of one lesion.

    A composite has exactly two parts, which may be composites: validators check no other number.
    """
    if len(marks) == 1:
        return _finding(report, marks[0], relationship)
    middle = len(marks) // 2
    scope = dcm("111158", "Feature detected on multiple images")
    if len({mark.view.label for mark in marks}) == 1:
        scope = dcm("111157", "Feature detected on only one of the images")
    spatially = dcm("111154", "Target content items are related spatially")
    children = [
        _must_show(),
        items.tracking_identifier(marks[0].tracking_id),
        items.code(dcm("111016", "Composite Type"), spatially, PROPERTY),
        items.code(dcm("111057", "Scope of Feature"), scope, PROPERTY),
        *_detector(report),
        _percentage(dcm("111011", "Certainty of Feature"), marks[0].finding.score),
        _feature(report, marks[:middle], INFERRED),
        _feature(report, marks[middle:], INFERRED),
    ]
    kind = MASS if marks[0].lesion.type is LesionType.MASS else DENSITY
    feature = items.code(dcm("111015", "Composite Feature"), kind, relationship)
    return node(feature, children)


def _finding(report: Report, mark: Mark, relationship: Relationship) -> Dataset:
    def located(name: sr.CodedConcept, graphic_type: str, points: Polyline) -> Dataset:
        place = sr.ScoordContentItem(name, graphic_type, points, relationship_type=PROPERTY)
        return node(place, [_library_reference(report, mark.view.recombined_uid, SELECTED)])

    children = [
        _must_show(),
        items.tracking_identifier(mark.tracking_id),
        *_detector(report),
        _percentage(dcm("111012", "Certainty of Finding"), mark.finding.score),
        located(dcm("111010", "Center"), "POINT", mark.box[:4].mean(0, keepdims=True)),
        located(dcm("111041", "Outline"), "POLYLINE", _one_outline(mark)),
    ]
    if (diameter := mark.finding.diameter_mm) is not None:
        children.append(items.number(LONG_AXIS, diameter, codes.MILLIMETER, PROPERTY))
    finding = items.code(dcm("111059", "Single Image Finding"), DENSITY, relationship)
    return node(finding, children)


def _one_outline(mark: Mark) -> Polyline:
    """A finding has room for one line, so several parts give their convex hull."""
    if len(mark.outlines) == 1:
        return mark.outlines[0]
    hull = cv2.convexHull(np.concatenate(mark.outlines, dtype=np.float32))[:, 0]
    return np.array([*hull, hull[0]], float)


def _percentage(name: sr.CodedConcept, score: float) -> Dataset:
    return items.number(name, round(100 * score, 1), codes.PERCENT, PROPERTY)


def _performed(report: Report, concepts: _Algorithms, manifest: Manifest) -> Dataset:
    """On which images one model succeeded, and on which it failed."""
    done = [view.recombined_uid for view in report.result.views]
    failed = [omitted.uid for omitted in report.result.not_assessed]
    status = dcm("111222", "Succeeded")
    if failed:
        status = dcm("111223", "Partially Succeeded") if done else dcm("111224", "Failed")
    task = items.code(concepts.performed, concepts.task, CONTAINS)
    containers = []
    for name, uids in ((concepts.successful, done), (concepts.failed, failed)):
        if images := [_library_reference(report, uid, PROPERTY) for uid in uids]:
            entry = node(task, [*_algorithm(manifest.name, manifest.version), *images])
            containers.append(items.container(name, [entry], INFERRED))
    return node(items.code(concepts.summary, status, CONTAINS), containers)


def _detector(report: Report) -> Iterator[Dataset]:
    detector = report.models.detector.manifest
    return _algorithm(detector.name, detector.version)


def _algorithm(name: str, version: str) -> Iterator[Dataset]:
    yield items.text(dcm("111001", "Algorithm Name"), name, PROPERTY)
    yield items.text(dcm("111003", "Algorithm Version"), version, PROPERTY)


def _must_show() -> Dataset:
    return items.code(dcm("111056", "Rendering Intent"), MUST_SHOW, MODIFIER)


def _library_reference(report: Report, uid: str, relationship: Relationship) -> Dataset:
    position = [1, 2, 1 + list(report.sources).index(uid)]
    return item(RelationshipType=relationship.value, ReferencedContentItemIdentifier=position)
