"""The `cad_sr` output: a Mammography CAD SR (TID 4000), whose order and content are fixed."""

from pydicom import Dataset

from cemnode.analysis.manifest import Manifest
from cemnode.analysis.results import Finding, StudyResult
from cemnode.reports import codes, content, wording
from cemnode.reports.codes import Code, dcm
from cemnode.reports.content import CONTAINS, INFERRED, MODIFIER, PROPERTY, SELECTED
from cemnode.reports.document import document
from cemnode.reports.encoding import Item
from cemnode.reports.image_library import IMAGE_LIBRARY, library_entries
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report

# CID 6014 has no term for enhancement. This is its code for a mass-like spot in one image.
DENSITY = Code("129793001", "SCT", "Mammography breast density")
OVERALL_ANALYSIS = dcm("111234", "Overall Impression/Recommendation Analysis")
MUST_SHOW = dcm("111150", "Presentation Required: Rendering device is expected to present")


def build(report: Report) -> list[Dataset]:
    library = library_entries(report, None, codes.BREASTS)
    sections = [content.language(), content.container(CONTAINS, IMAGE_LIBRARY, library)]
    sections += [_summary(report), _detections(report), _analyses(report)]
    root = content.container(None, dcm("111036", "Mammography CAD Report"), sections, "4000")
    return [document(report, OutputKind.CAD_SR, root)]


def _summary(report: Report) -> Item:
    impressions = [
        content.container(
            INFERRED,
            dcm("111034", "Individual Impression/Recommendation"),
            [_must_show(), _finding(report, view.recombined_uid, mark)],
        )
        for view in report.result.views
        for mark in view.marks
    ]
    text = content.text(PROPERTY, dcm("111033", "Impression Description"), wording.as_text(report))
    return content.coded(
        CONTAINS,
        dcm("111017", "CAD Processing and Findings Summary"),
        _outcome(report.result, bool(impressions)),
        [text, *_algorithm(report.models.detector.manifest), *impressions],
    )


def _outcome(result: StudyResult, has_marks: bool) -> Code:
    ending = "with findings" if has_marks else "without findings"
    if not result.views:
        return dcm("111245", "No algorithms succeeded; without findings")
    if result.not_assessed:
        return dcm("111244" if has_marks else "111243", f"Not all algorithms succeeded; {ending}")
    return dcm("111242" if has_marks else "111241", f"All algorithms succeeded; {ending}")


def _finding(report: Report, uid: str, mark: Finding) -> Item:
    (x0, y0, x1, y1), image = mark.box, _library_reference(report, uid, SELECTED)
    certainty, centre = round(100 * mark.score, 1), ((x0 + x1) / 2, (y0 + y1) / 2)
    children = [
        _must_show(),
        *_algorithm(report.models.detector.manifest),
        content.number(PROPERTY, dcm("111012", "Certainty of Finding"), certainty, codes.PERCENT),
        content.coordinates(PROPERTY, dcm("111010", "Center"), [centre], image),
        content.coordinates(PROPERTY, dcm("111041", "Outline"), content.outline(mark.box), image),
    ]
    return content.coded(CONTAINS, dcm("111059", "Single Image Finding"), DENSITY, children)


def _detections(report: Report) -> Item:
    return _performed(
        report,
        dcm("111064", "Summary of Detections"),
        (dcm("111063", "Successful Detections"), dcm("111025", "Failed Detections")),
        (dcm("111022", "Detection Performed"), DENSITY),
        report.models.detector.manifest,
    )


def _analyses(report: Report) -> Item:
    return _performed(
        report,
        dcm("111065", "Summary of Analyses"),
        (dcm("111062", "Successful Analyses"), dcm("111024", "Failed Analyses")),
        (dcm("111004", "Analysis Performed"), OVERALL_ANALYSIS),
        report.models.classifier.manifest,
    )


def _performed(
    report: Report,
    name: Code,
    headings: tuple[Code, Code],
    work: tuple[Code, Code],
    manifest: Manifest,
) -> Item:
    done = [view.recombined_uid for view in report.result.views]
    failed = [omitted.uid for omitted in report.result.not_assessed]
    status = dcm("111222", "Succeeded")
    if failed:
        status = dcm("111223", "Partially Succeeded") if done else dcm("111224", "Failed")
    containers = []
    for heading, uids in zip(headings, (done, failed), strict=True):
        if images := [_library_reference(report, uid, PROPERTY) for uid in uids]:
            entry = content.coded(CONTAINS, *work, [*_algorithm(manifest), *images])
            containers.append(content.container(INFERRED, heading, [entry]))
    return content.coded(CONTAINS, name, status, containers)


def _algorithm(manifest: Manifest) -> list[Item]:
    return content.algorithm(PROPERTY, manifest.name, manifest.version)


def _must_show() -> Item:
    return content.coded(MODIFIER, dcm("111056", "Rendering Intent"), MUST_SHOW)


def _library_reference(report: Report, uid: str, relationship: str) -> Item:
    return content.by_reference(relationship, (1, 2, 1 + list(report.sources).index(uid)))
