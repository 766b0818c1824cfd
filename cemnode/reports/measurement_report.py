"""The `sr` output: a TID 1500 Measurement Report in a Comprehensive 3D SR.

Only marks are measurement groups. OHIF shows nothing of a report that has a group without a region.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.uid import generate_uid

from cemnode import __version__
from cemnode.analysis.results import Bpe, Finding, ViewResult
from cemnode.reports import codes, wording
from cemnode.reports.codes import PrivateCode, dcm, private
from cemnode.reports.document import (
    CONTAINS,
    INFERRED,
    MODIFIER,
    box_polyline,
    document,
    image_item,
    language_item,
    library_entries,
    with_children,
)
from cemnode.reports.identity import Edition, Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.reports.source import Reference
from cemnode.study.header import PRODUCT, Header

# OHIF draws the regions of the first, or a black screen if there are none. The second it prints.
TITLE_WITH_MARKS = dcm("126000", "Imaging Measurement Report")
TITLE_WITHOUT_MARKS = dcm("126001", "Oncology Measurement Report")


def build(report: Report) -> list[Dataset]:
    """The one report of a result."""
    summary = [*_texts(wording.statements(report)), *_evaluations(report)]
    library = library_entries(report, codes.SIDES)
    return [_report(report.edition, summary, _mark_groups(report), library, report.evidence)]


def build_without_findings(
    edition: Edition, statements: Mapping[wording.Heading, str], images: Sequence[Reference]
) -> Dataset:
    """A report that holds only `statements` about `images`."""
    library = [image_item(image, CONTAINS) for image in images]
    return _report(edition, _texts(statements), [], library, images)


def _report(
    edition: Edition,
    summary: Sequence[sr.ContentItem],
    groups: Sequence[sr.ContentItem],
    library: Sequence[sr.ContentItem],
    evidence: Sequence[Reference],
) -> Dataset:
    # Plain viewers show a report from the top, so the summary goes ahead of the library.
    sections = [*_context(), _container(codes.QUALITATIVE_EVALUATIONS, summary)]
    if groups:
        sections.append(_container(dcm("126010", "Imaging Measurements"), groups))
    images = _container(dcm("126200", "Image Library Group"), library)
    sections.append(_container(codes.IMAGE_LIBRARY, [images]))

    title = TITLE_WITH_MARKS if groups else TITLE_WITHOUT_MARKS
    root = sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500")
    result = document(Series.new(edition, OutputKind.SR), with_children(root, sections), evidence)
    result.CodingSchemeIdentificationSequence = [
        CodingSchemeIdentificationItem(codes.PRIVATE_SCHEME, name="cemnode private codes")
    ]
    return result


def _texts(statements: Mapping[wording.Heading, str]) -> list[sr.ContentItem]:
    return [sr.TextContentItem(private(h), text, CONTAINS) for h, text in statements.items()]


def _context() -> Iterator[sr.ContentItem]:
    device_uid = generate_uid(entropy_srcs=[PRODUCT, __version__])
    device = sr.DeviceObserverIdentifyingAttributes(device_uid, name=PRODUCT)
    yield language_item()
    yield from sr.ObserverContext(dcm("121007", "Device"), device)
    yield sr.CodeContentItem(dcm("121058", "Procedure reported"), codes.IMAGING_PROCEDURE, MODIFIER)


def _mark_groups(report: Report) -> list[sr.ContentItem]:
    marks = [(v, n, mark) for v in report.result.views for n, mark in enumerate(v.marks, 1)]
    marks.sort(key=lambda entry: -entry[2].score)
    return [_mark_group(report, *entry) for entry in marks]


def _mark_group(report: Report, view: ViewResult, number: int, mark: Finding) -> sr.ContentItem:
    source = report.sources[view.recombined_uid]
    detector = report.models.detector.manifest
    image = sr.SourceImageForRegion(source.sop_class_uid, source.uid)
    corners = box_polyline(mark.box)
    score = sr.Measurement(
        private(PrivateCode.SUSPICION_SCORE), round(mark.score, 3), codes.ZERO_TO_ONE
    )
    sides = PrivateCode.BOX_LONG_SIDE, PrivateCode.BOX_SHORT_SIDE
    sizes = [
        sr.Measurement(private(side), size, codes.MILLIMETER)
        for side, size in zip(sides, mark.size_mm or (), strict=False)
    ]
    # The same box keeps its tracking UID from one version to the next.
    tracking_uid = generate_uid(entropy_srcs=[source.uid, str(mark.box)])
    (group,) = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(tracking_uid, f"{view.label} mark {number}"),
        referenced_region=sr.ImageRegion("POLYLINE", corners, image),
        finding_type=codes.LESION,
        finding_sites=[sr.FindingSite(codes.BREAST, codes.SIDES[view.laterality])],
        algorithm_id=sr.AlgorithmIdentification(detector.name, detector.version),
        measurements=[score, *sizes],
    )
    # OHIF loads a mark onto its image only if the first number repeats the box as its source.
    # That extends TID 1419, which highdicom does not let a caller do before this point.
    score[0].ContentSequence = [sr.CoordinatesForMeasurement("POLYLINE", corners, image)]
    label = f"{view.label}: {wording.mark_label(mark)}"
    group.ContentSequence.append(sr.TextContentItem(dcm("121106", "Comment"), label, CONTAINS))
    return cast(sr.ContentItem, group)


def _evaluations(report: Report) -> Iterator[sr.ContentItem]:
    """The summary once more, coded for programs."""
    result = report.result
    for side, breast in result.breasts.items():
        score = sr.NumContentItem(
            private(PrivateCode.BREAST_SCORE),
            round(breast.score, 3),
            codes.ZERO_TO_ONE,
            relationship_type=CONTAINS,
        )
        yield _about(score, side)
    if result.bpe:
        yield _graded(result.bpe)
    for side, breast in result.breasts.items():
        yield _about(_graded(breast.bpe), side)
    for view in result.views:
        source = report.sources[view.recombined_uid]
        yield _about(_graded(view.bpe), view.laterality, view.view, source)
    for omitted in result.not_assessed:
        gap = sr.CodeContentItem(
            private(PrivateCode.ASSESSMENT), private(PrivateCode.NOT_ASSESSED), CONTAINS
        )
        yield _about(gap, omitted.laterality, omitted.view, report.sources[omitted.uid])


def _graded(bpe: Bpe) -> sr.ContentItem:
    grade = private(codes.BPE_GRADES[bpe.grade])
    return sr.CodeContentItem(private(PrivateCode.BPE), grade, CONTAINS)


def _about(
    item: sr.ContentItem, side: str, view: str = "", image: Header | None = None
) -> sr.ContentItem:
    """Say which breast, view and image an item is about. A bare item is about the study."""
    children: list[sr.ContentItem] = []
    if side:
        children.append(sr.CodeContentItem(codes.LATERALITY, codes.SIDES[side], MODIFIER))
    if view:
        children.append(sr.CodeContentItem(codes.IMAGE_VIEW, codes.view_code(view), MODIFIER))
    if image:
        children.append(image_item(image, INFERRED))
    return with_children(item, children)


def _container(name: sr.CodedConcept, children: Iterable[sr.ContentItem]) -> sr.ContentItem:
    item = sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=CONTAINS)
    return with_children(item, children)
