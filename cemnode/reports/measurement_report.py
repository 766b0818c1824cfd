"""The `sr` output: a TID 1500 Measurement Report in a Comprehensive 3D SR.

Only marks are measurement groups. OHIF shows nothing of a report that has a group without a region.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from cemnode import __version__
from cemnode.analysis.results import Box, Bpe, Finding, ViewResult
from cemnode.reports import codes, identity, wording
from cemnode.reports.codes import dcm
from cemnode.reports.document import document
from cemnode.reports.image_library import IMAGE_LIBRARY, image_item, library_entries
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report

# OHIF draws the regions of the first, or a black screen if there are none. The second it prints.
TITLE_WITH_MARKS = dcm("126000", "Imaging Measurement Report")
TITLE_WITHOUT_MARKS = dcm("126001", "Oncology Measurement Report")
MODIFIER, CONTAINS = "HAS CONCEPT MOD", "CONTAINS"


def build(report: Report) -> list[Dataset]:
    groups = _mark_groups(report)
    texts = [
        sr.TextContentItem(codes.private(heading), text, CONTAINS)
        for heading, text in wording.statements(report).items()
    ]
    images = _container(dcm("126200", "Image Library Group"), library_entries(report, codes.SIDES))
    # Plain viewers show a report from the top, so the summary goes ahead of the library.
    sections = [
        _container(codes.QUALITATIVE_EVALUATIONS, [*texts, *_evaluations(report)]),
        *([_container(dcm("126010", "Imaging Measurements"), groups)] if groups else []),
        _container(IMAGE_LIBRARY, [images]),
    ]
    title = TITLE_WITH_MARKS if groups else TITLE_WITHOUT_MARKS
    root = sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500")
    root.ContentSequence = sr.ContentSequence([*_context(), *sections])
    result = document(report, OutputKind.SR, root)
    result.CodingSchemeIdentificationSequence = codes.scheme_identification()
    return [result]


def outline(box: Box) -> np.ndarray:
    x0, y0, x1, y1 = box
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)])


def _context() -> Iterator[sr.ContentItem]:
    device = sr.DeviceObserverIdentifyingAttributes(
        generate_uid(entropy_srcs=[identity.PRODUCT, __version__]), name=identity.PRODUCT
    )
    yield sr.CodeContentItem(codes.LANGUAGE, codes.ENGLISH, MODIFIER)
    yield from sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)
    yield sr.CodeContentItem(dcm("121058", "Procedure reported"), codes.IMAGING_PROCEDURE, MODIFIER)


def _mark_groups(report: Report) -> list[sr.ContentItem]:
    marks = [(v, n, mark) for v in report.result.views for n, mark in enumerate(v.marks, 1)]
    marks.sort(key=lambda entry: -entry[2].score)
    return [_mark_group(report, *entry) for entry in marks]


def _mark_group(report: Report, view: ViewResult, number: int, mark: Finding) -> sr.ContentItem:
    uid, detector = view.recombined_uid, report.models.detector.manifest
    image = sr.SourceImageForRegion(report.sources[uid].SOPClassUID, uid)
    score = sr.Measurement(codes.SUSPICION_SCORE, round(mark.score, 3), codes.ZERO_TO_ONE)
    measurements = [score]
    sides = zip((codes.BOX_LONG_SIDE, codes.BOX_SHORT_SIDE), mark.size_mm or (), strict=False)
    measurements += [sr.Measurement(name, size, codes.MILLIMETER) for name, size in sides]
    # The same box keeps its tracking UID from one version to the next.
    tracking_uid = generate_uid(entropy_srcs=[uid, str(mark.box)])
    (group,) = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(tracking_uid, f"{view.label} mark {number}"),
        referenced_region=sr.ImageRegion("POLYLINE", outline(mark.box), image),
        finding_type=codes.LESION,
        finding_sites=[sr.FindingSite(codes.BREAST, codes.SIDES[view.laterality])],
        algorithm_id=sr.AlgorithmIdentification(detector.name, detector.version),
        measurements=measurements,
    )
    # OHIF loads a mark onto its image only if the first number repeats the box as its source.
    # That extends TID 1419, which highdicom does not let a caller do before this point.
    basis = sr.CoordinatesForMeasurement("POLYLINE", outline(mark.box), image)
    score[0].ContentSequence = sr.ContentSequence([basis])
    label = f"{view.label}: {wording.mark_label(mark)}"
    group.ContentSequence.append(sr.TextContentItem(dcm("121106", "Comment"), label, CONTAINS))
    return cast(sr.ContentItem, group)


def _evaluations(report: Report) -> Iterator[sr.ContentItem]:
    """The summary once more, coded for programs."""
    result = report.result

    def graded(bpe: Bpe) -> sr.ContentItem:
        return sr.CodeContentItem(codes.BPE, codes.bpe_grade(bpe.level), CONTAINS)

    for side, breast in result.breasts.items():
        score = round(breast.score, 3)
        item = sr.NumContentItem(codes.BREAST_SCORE, score, codes.ZERO_TO_ONE, None, CONTAINS)
        yield _about(item, side)
    if result.bpe:
        yield graded(result.bpe)
    for side, breast in result.breasts.items():
        yield _about(graded(breast.bpe), side)
    for view in result.views:
        source = report.sources[view.recombined_uid]
        yield _about(graded(view.bpe), view.laterality, view.view, source)
    for omitted in result.not_assessed:
        gap = sr.CodeContentItem(codes.ASSESSMENT, codes.NOT_ASSESSED, CONTAINS)
        yield _about(gap, omitted.laterality, omitted.view, report.sources[omitted.uid])


def _about(
    item: sr.ContentItem, side: str, view: str = "", image: Dataset | None = None
) -> sr.ContentItem:
    """Say which breast, view and image an item is about. A bare item is about the study."""
    children: list[sr.ContentItem] = []
    if side:
        children.append(sr.CodeContentItem(codes.LATERALITY, codes.SIDES[side], MODIFIER))
    if view:
        children.append(sr.CodeContentItem(codes.IMAGE_VIEW, codes.view_code(view), MODIFIER))
    if image:
        children.append(image_item(image, "INFERRED FROM"))
    item.ContentSequence = sr.ContentSequence(children)
    return item


def _container(name: Code, children: Sequence[sr.ContentItem]) -> sr.ContainerContentItem:
    item = sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=CONTAINS)
    item.ContentSequence = sr.ContentSequence(children)
    return item
