"""The `sr` output: a TID 1500 Measurement Report in a Comprehensive 3D SR.

Only marks are measurement groups. OHIF shows nothing of a report that has a group without a region.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.uid import generate_uid

from cemnode import __version__
from cemnode.analysis.results import Bpe, Lesion, StudyResult
from cemnode.reports import codes, wording
from cemnode.reports.codes import PrivateCode, dcm, private
from cemnode.reports.identity import Edition, Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.marks import Mark, Polyline
from cemnode.reports.report import Report
from cemnode.reports.source import Reference
from cemnode.reports.sr import items, viewer_labels
from cemnode.reports.sr.document import document, library_entries
from cemnode.reports.sr.items import CONTAINS, INFERRED, MODIFIER, container, node
from cemnode.reports.wording import Heading
from cemnode.study.header import PRODUCT, Header

# OHIF draws the regions of the first, or a black screen if there are none. The second it prints.
TITLE_WITH_MARKS = dcm("126000", "Imaging Measurement Report")
TITLE_WITHOUT_MARKS = dcm("126001", "Oncology Measurement Report")


def build(report: Report) -> list[Dataset]:
    """The one report of a result."""
    coded = {
        Heading.RESULT: _scores(report.result),
        Heading.NOT_ASSESSED: _gaps(report),
        Heading.BPE: _grades(report),
    }
    # OHIF prints no children of a text. Beside it, they would be lines that name no side.
    summary = [
        node(_text(heading, text), coded.get(heading, ()))
        for heading, text in wording.statements(report).items()
    ]
    groups = [_mark_group(report, mark) for mark in report.marks]
    if groups:
        groups += viewer_labels.build(report)
    library = library_entries(report, codes.SIDES)
    return [_report(report.edition, summary, groups, library, report.evidence)]


def build_without_findings(
    edition: Edition, statements: Mapping[Heading, str], images: Sequence[Reference]
) -> Dataset:
    """A report that holds only `statements` about `images`."""
    library = [items.image(image, CONTAINS) for image in images]
    summary = [_text(heading, text) for heading, text in statements.items()]
    return _report(edition, summary, [], library, images)


def _report(
    edition: Edition,
    summary: Sequence[Dataset],
    groups: Sequence[Dataset],
    library: Sequence[Dataset],
    evidence: Sequence[Reference],
) -> Dataset:
    # Plain viewers show a report from the top, so the summary goes ahead of the library.
    sections = [*_context(), container(codes.QUALITATIVE_EVALUATIONS, summary)]
    if groups:
        sections.append(container(dcm("126010", "Imaging Measurements"), groups))
    images = container(dcm("126200", "Image Library Group"), library)
    sections.append(container(codes.IMAGE_LIBRARY, [images]))

    title = TITLE_WITH_MARKS if groups else TITLE_WITHOUT_MARKS
    root = sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500")
    result = document(Series.new(edition, OutputKind.SR), node(root, sections), evidence)
    result.CodingSchemeIdentificationSequence = [
        CodingSchemeIdentificationItem(codes.PRIVATE_SCHEME, name="cemnode private codes")
    ]
    return result


def _text(heading: Heading, text: str) -> Dataset:
    return items.text(private(heading), text, CONTAINS)


@cache
def _context() -> list[Dataset]:
    device_uid = generate_uid(entropy_srcs=[PRODUCT, __version__])
    device = sr.DeviceObserverIdentifyingAttributes(device_uid, name=PRODUCT)
    return [
        items.language(),
        *map(items.encoded, sr.ObserverContext(dcm("121007", "Device"), device)),
        items.code(dcm("121058", "Procedure reported"), codes.IMAGING_PROCEDURE, MODIFIER),
    ]


def _mark_group(report: Report, mark: Mark) -> Dataset:
    source = report.sources[mark.view.recombined_uid]
    detector = report.models.detector.manifest
    image = sr.SourceImageForRegion(source.sop_class_uid, source.uid)
    lesion = mark.lesion
    quadrant = codes.QUADRANTS[lesion.quadrant] if lesion.quadrant else None
    measurements = list(_measurements(mark))
    (group,) = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(mark.tracking_uid, mark.tracking_id),
        referenced_region=sr.ImageRegion("POLYLINE", mark.box, image),
        finding_type=codes.LESION,
        finding_sites=[sr.FindingSite(codes.BREAST, codes.SIDES[lesion.laterality], quadrant)],
        algorithm_id=sr.AlgorithmIdentification(detector.name, detector.version),
        measurements=[measurement for measurement, _ in measurements],
        qualitative_evaluations=list(_descriptors(lesion)),
    )
    # OHIF loads a mark onto its image only if the first number repeats the box as its source.
    # Sources extend TID 1419, which highdicom does not let a caller do before this point.
    for (number,), line in measurements:
        if line is not None:
            number.ContentSequence = [sr.CoordinatesForMeasurement("POLYLINE", line, image)]
    label = wording.mark_comment(mark)
    return node(group, [*group.ContentSequence, items.text(codes.COMMENT, label, CONTAINS)])


def _measurements(mark: Mark) -> Iterator[tuple[sr.Measurement, Polyline | None]]:
    """Each number of a mark, and the line in its image that the number is about, if any."""
    finding = mark.finding
    score = round(finding.score, 3)
    yield sr.Measurement(private(PrivateCode.SUSPICION_SCORE), score, codes.ZERO_TO_ONE), mark.box
    if finding.diameter_mm is not None:
        diameter = sr.Measurement(codes.LONG_AXIS, finding.diameter_mm, codes.MILLIMETER)
        yield diameter, np.array(finding.long_axis)
    if (distance := mark.lesion.nipple_distance_mm) is not None:
        yield sr.Measurement(codes.NIPPLE_DISTANCE, distance, codes.MILLIMETER), None
    sides = PrivateCode.BOX_LONG_SIDE, PrivateCode.BOX_SHORT_SIDE
    for side, size in zip(sides, finding.size_mm or (), strict=False):
        yield sr.Measurement(private(side), size, codes.MILLIMETER), None


def _descriptors(lesion: Lesion) -> Iterator[sr.QualitativeEvaluation]:
    if lesion.type:
        kind = codes.ENHANCEMENTS[lesion.type]
        yield sr.QualitativeEvaluation(private(PrivateCode.ENHANCEMENT), kind)
    if lesion.depth:
        yield sr.QualitativeEvaluation(dcm("111020", "Depth"), codes.DEPTHS[lesion.depth])


def _scores(result: StudyResult) -> Iterator[Dataset]:
    """The headline, coded for programs."""
    if result.score is not None:
        yield _number(PrivateCode.EXAM_SCORE, result.score, codes.ZERO_TO_ONE)
    for side, breast in result.breasts.items():
        for name, value, unit in (
            (PrivateCode.BREAST_SCORE, breast.score, codes.ZERO_TO_ONE),
            (PrivateCode.LESION_COUNT, breast.lesion_count, codes.COUNT),
            (PrivateCode.EXTENT, breast.extent_mm, codes.MILLIMETER),
        ):
            if value is not None:
                yield _about(_number(name, value, unit), side)


def _number(name: PrivateCode, value: float, unit: sr.CodedConcept) -> Dataset:
    return items.number(private(name), round(value, 3), unit, INFERRED)


def _gaps(report: Report) -> Iterator[Dataset]:
    for omitted in report.result.not_assessed:
        gap = items.code(
            private(PrivateCode.ASSESSMENT), private(PrivateCode.NOT_ASSESSED), INFERRED
        )
        yield _about(gap, omitted.laterality, omitted.view, report.sources[omitted.uid])


def _grades(report: Report) -> Iterator[Dataset]:
    result = report.result
    if result.bpe:
        yield _graded(result.bpe)
    for side, breast in result.breasts.items():
        yield _about(_graded(breast.bpe), side)
    for view in result.views:
        source = report.sources[view.recombined_uid]
        yield _about(_graded(view.bpe), view.laterality, view.view, source)


def _graded(bpe: Bpe) -> Dataset:
    grade = private(codes.BPE_GRADES[bpe.grade])
    return items.code(private(PrivateCode.BPE), grade, INFERRED)


def _about(item: Dataset, side: str, view: str = "", image: Header | None = None) -> Dataset:
    """Say which breast, view and image an item is about. A bare item is about the study."""
    children: list[Dataset] = []
    if side:
        children.append(items.code(codes.LATERALITY, codes.SIDES[side], MODIFIER))
    if view:
        children.append(items.code(codes.IMAGE_VIEW, codes.view_code(view), MODIFIER))
    if image:
        children.append(items.image(image, INFERRED))
    return node(item, children)
