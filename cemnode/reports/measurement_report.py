"""The `sr` output: a TID 1500 Measurement Report in a Comprehensive 3D SR.

Only marks are measurement groups. OHIF shows nothing of a report that has a group without a region.
"""

from collections.abc import Iterator

from pydicom import Dataset
from pydicom.uid import generate_uid

from cemnode import __version__
from cemnode.analysis.results import Bpe, Finding, ViewResult
from cemnode.reports import codes, content, identity, wording
from cemnode.reports.codes import dcm
from cemnode.reports.content import CONTAINS, INFERRED, MODIFIER, OBSERVATION, SELECTED
from cemnode.reports.document import document
from cemnode.reports.encoding import Item, item
from cemnode.reports.image_library import IMAGE_LIBRARY, library_entries
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.study.header import Header

# OHIF draws the regions of the first, or a black screen if there are none. The second it prints.
TITLE_WITH_MARKS = dcm("126000", "Imaging Measurement Report")
TITLE_WITHOUT_MARKS = dcm("126001", "Oncology Measurement Report")


def build(report: Report) -> list[Dataset]:
    texts = [
        content.text(CONTAINS, codes.private(heading), text)
        for heading, text in wording.statements(report).items()
    ]
    # Plain viewers show a report from the top, so the summary goes ahead of the library.
    summary = [*texts, *_evaluations(report)]
    sections = [*_context(), content.container(CONTAINS, codes.QUALITATIVE_EVALUATIONS, summary)]
    if groups := _mark_groups(report):
        sections.append(content.container(CONTAINS, dcm("126010", "Imaging Measurements"), groups))
    entries = library_entries(report, codes.SOURCE, codes.SIDES)
    images = content.container(CONTAINS, dcm("126200", "Image Library Group"), entries)
    sections.append(content.container(CONTAINS, IMAGE_LIBRARY, [images]))
    title = TITLE_WITH_MARKS if groups else TITLE_WITHOUT_MARKS
    scheme = item(CodingSchemeDesignator=codes.SCHEME, CodingSchemeName="cemnode private codes")
    schemes = item(CodingSchemeIdentificationSequence=[scheme])
    root = content.container(None, title, sections, "1500")
    return [document(report, OutputKind.SR, root, schemes)]


def _context() -> list[Item]:
    device = generate_uid(entropy_srcs=[identity.PRODUCT, __version__])
    return [
        content.language(),
        content.coded(OBSERVATION, dcm("121005", "Observer Type"), dcm("121007", "Device")),
        content.uid_reference(OBSERVATION, dcm("121012", "Device Observer UID"), device),
        content.text(OBSERVATION, dcm("121013", "Device Observer Name"), identity.PRODUCT),
        content.coded(MODIFIER, dcm("121058", "Procedure reported"), codes.IMAGING_PROCEDURE),
    ]


def _mark_groups(report: Report) -> list[Item]:
    marks = [(v, n, mark) for v in report.result.views for n, mark in enumerate(v.marks, 1)]
    marks.sort(key=lambda entry: -entry[2].score)
    name = dcm("125007", "Measurement Group")
    return [
        content.container(CONTAINS, name, _mark(report, *entry), "1410", "CONTINUOUS")
        for entry in marks
    ]


def _mark(report: Report, view: ViewResult, number: int, mark: Finding) -> Iterator[Item]:
    uid, detector = view.recombined_uid, report.models.detector.manifest
    corners = content.outline(mark.box)
    image = content.image(SELECTED, codes.SOURCE, report.sources[uid])
    name = f"{view.label} mark {number}"
    yield content.text(OBSERVATION, dcm("112039", "Tracking Identifier"), name)
    # The same box keeps its tracking UID from one version to the next.
    tracked = generate_uid(entropy_srcs=[uid, str(mark.box)])
    yield content.uid_reference(OBSERVATION, dcm("112040", "Tracking Unique Identifier"), tracked)
    yield content.coded(CONTAINS, dcm("121071", "Finding"), codes.LESION)
    yield content.coded(MODIFIER, codes.FINDING_SITE, codes.BREAST, _about(view.laterality))
    yield from content.algorithm(MODIFIER, detector.name, detector.version)
    # OHIF loads a mark onto its image only if the first number repeats the box as its source.
    basis = content.coordinates(INFERRED, codes.SOURCE, corners, image)
    score = round(mark.score, 3)
    yield content.number(CONTAINS, codes.SUSPICION_SCORE, score, codes.ZERO_TO_ONE, [basis])
    for side, size in zip(codes.BOX_SIDES, mark.size_mm or (), strict=False):
        yield content.number(CONTAINS, side, size, codes.MILLIMETER)
    yield content.coordinates(CONTAINS, dcm("111030", "Image Region"), corners, image)
    label = f"{view.label}: {wording.mark_label(mark)}"
    yield content.text(CONTAINS, dcm("121106", "Comment"), label)


def _evaluations(report: Report) -> Iterator[Item]:
    """The summary once more, coded for programs."""
    result, sources = report.result, report.sources

    def graded(bpe: Bpe, about: list[Item]) -> Item:
        return content.coded(CONTAINS, codes.BPE, codes.bpe_grade(bpe.level), about)

    for side, breast in result.breasts.items():
        score = round(breast.score, 3)
        yield content.number(CONTAINS, codes.BREAST_SCORE, score, codes.ZERO_TO_ONE, _about(side))
    if result.bpe:
        yield graded(result.bpe, [])
    for side, breast in result.breasts.items():
        yield graded(breast.bpe, _about(side))
    for view in result.views:
        yield graded(view.bpe, _about(view.laterality, view.view, sources[view.recombined_uid]))
    for omitted in result.not_assessed:
        about = _about(omitted.laterality, omitted.view, sources[omitted.uid])
        yield content.coded(CONTAINS, codes.ASSESSMENT, codes.NOT_ASSESSED, about)


def _about(side: str, view: str = "", image: Header | None = None) -> list[Item]:
    """Which breast, view and image an item is about. A bare item is about the study."""
    children = []
    if side:
        children.append(content.coded(MODIFIER, codes.LATERALITY, codes.SIDES[side]))
    if view:
        children.append(content.coded(MODIFIER, codes.IMAGE_VIEW, codes.view_code(view)))
    if image:
        children.append(content.image(INFERRED, codes.SOURCE, image))
    return children
