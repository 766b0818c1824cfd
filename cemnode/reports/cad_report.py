"""The `cad_sr` output: a Mammography CAD SR (TID 4000), whose order and content are fixed.

highdicom rejects by-reference items, so its leaves hang in plain data sets.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import Finding
from cemnode.reports import codes, wording
from cemnode.reports.codes import dcm
from cemnode.reports.document import document
from cemnode.reports.image_library import IMAGE_LIBRARY, library_entries
from cemnode.reports.kinds import OutputKind
from cemnode.reports.measurement_report import outline
from cemnode.reports.report import Report

# CID 6014 has no term for enhancement. This is its code for a mass-like spot in one image.
DENSITY = Code("129793001", "SCT", "Mammography breast density")
OVERALL_ANALYSIS = dcm("111234", "Overall Impression/Recommendation Analysis")
PROPERTY, INFERRED, CONTAINS = "HAS PROPERTIES", "INFERRED FROM", "CONTAINS"


def build(report: Report) -> list[Dataset]:
    entries = [_node(entry) for entry in library_entries(report, codes.BREASTS)]
    for entry in entries:
        del entry.ConceptNameCodeSequence
    language = sr.CodeContentItem(codes.LANGUAGE, codes.ENGLISH, "HAS CONCEPT MOD")
    children = [language, _container(IMAGE_LIBRARY, CONTAINS, entries), _summary(report)]
    children += [_detections(report), _analyses(report)]
    title = sr.ContainerContentItem(dcm("111036", "Mammography CAD Report"), False, "4000")
    return [document(report, OutputKind.CAD_SR, _node(title, children))]


def _summary(report: Report) -> Dataset:
    result, detector = report.result, report.models.detector.manifest
    impressions = [
        _container(
            dcm("111034", "Individual Impression/Recommendation"),
            INFERRED,
            [_must_show(), _finding(report, view.recombined_uid, mark)],
        )
        for view in result.views
        for mark in view.marks
    ]
    ending = "with findings" if impressions else "without findings"
    if not result.views:
        outcome = dcm("111245", "No algorithms succeeded; without findings")
    elif result.not_assessed:
        outcome = dcm(
            "111244" if impressions else "111243", f"Not all algorithms succeeded; {ending}"
        )
    else:
        outcome = dcm("111242" if impressions else "111241", f"All algorithms succeeded; {ending}")
    text = sr.TextContentItem(
        dcm("111033", "Impression Description"), wording.as_text(report), PROPERTY
    )
    item = sr.CodeContentItem(
        dcm("111017", "CAD Processing and Findings Summary"), outcome, CONTAINS
    )
    return _node(item, [text, *_algorithm(detector), *impressions])


def _finding(report: Report, uid: str, mark: Finding) -> Dataset:
    def located(name: Code, graphic: str, points: np.ndarray) -> Dataset:
        item = sr.ScoordContentItem(name, graphic, points, relationship_type=PROPERTY)
        return _node(item, [_library_reference(report, uid, "SELECTED FROM")])

    corners = outline(mark.box)
    certainty = sr.NumContentItem(
        dcm("111012", "Certainty of Finding"),
        round(100 * mark.score, 1),
        codes.PERCENT,
        relationship_type=PROPERTY,
    )
    children = [_must_show(), *_algorithm(report.models.detector.manifest), certainty]
    children.append(located(dcm("111010", "Center"), "POINT", corners[:4].mean(0, keepdims=True)))
    children.append(located(dcm("111041", "Outline"), "POLYLINE", corners))
    return _node(
        sr.CodeContentItem(dcm("111059", "Single Image Finding"), DENSITY, CONTAINS), children
    )


def _detections(report: Report) -> Dataset:
    return _performed(
        report,
        dcm("111064", "Summary of Detections"),
        (dcm("111063", "Successful Detections"), dcm("111025", "Failed Detections")),
        sr.CodeContentItem(dcm("111022", "Detection Performed"), DENSITY, CONTAINS),
        report.models.detector.manifest,
    )


def _analyses(report: Report) -> Dataset:
    return _performed(
        report,
        dcm("111065", "Summary of Analyses"),
        (dcm("111062", "Successful Analyses"), dcm("111024", "Failed Analyses")),
        sr.CodeContentItem(dcm("111004", "Analysis Performed"), OVERALL_ANALYSIS, CONTAINS),
        report.models.classifier.manifest,
    )


def _performed(
    report: Report,
    name: Code,
    headings: tuple[Code, Code],
    work: Dataset,
    manifest: DetectorManifest | BpeManifest,
) -> Dataset:
    done = [view.recombined_uid for view in report.result.views]
    failed = [omitted.uid for omitted in report.result.not_assessed]
    status = dcm("111222", "Succeeded")
    if failed:
        status = dcm("111223", "Partially Succeeded") if done else dcm("111224", "Failed")
    containers = []
    for heading, uids in zip(headings, (done, failed), strict=True):
        if images := [_library_reference(report, uid, PROPERTY) for uid in uids]:
            entry = _node(work, [*_algorithm(manifest), *images])
            containers.append(_container(heading, INFERRED, [entry]))
    return _node(sr.CodeContentItem(name, status, CONTAINS), containers)


def _algorithm(manifest: DetectorManifest | BpeManifest) -> Iterator[Dataset]:
    yield sr.TextContentItem(dcm("111001", "Algorithm Name"), manifest.name, PROPERTY)
    yield sr.TextContentItem(dcm("111003", "Algorithm Version"), manifest.version, PROPERTY)


def _must_show() -> Dataset:
    required = dcm("111150", "Presentation Required: Rendering device is expected to present")
    return sr.CodeContentItem(dcm("111056", "Rendering Intent"), required, "HAS CONCEPT MOD")


def _library_reference(report: Report, uid: str, relationship: str) -> Dataset:
    item = Dataset()
    item.RelationshipType = relationship
    item.ReferencedContentItemIdentifier = [1, 2, 1 + list(report.sources).index(uid)]
    return item


def _container(name: Code, relationship: str, children: Sequence[Dataset]) -> Dataset:
    return _node(sr.ContainerContentItem(name, False, relationship_type=relationship), children)


def _node(item: Dataset, children: Iterable[Dataset] = ()) -> Dataset:
    node = Dataset()
    node.update(item)
    if children := list(children):
        node.ContentSequence = children
    return node
