"""What the Structured Reports share: the header and the image library."""

from collections.abc import Iterable, Iterator, Mapping

import highdicom as hd
from highdicom import sr
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian

from cemnode.reports import codes
from cemnode.reports.codes import dcm
from cemnode.reports.identity import Series, references
from cemnode.reports.report import Report
from cemnode.reports.source import Reference, valid_orientation
from cemnode.reports.sr import items
from cemnode.reports.sr.items import ACQUISITION, CONTAINS, MODIFIER
from cemnode.study.header import Header


def document(series: Series, root: Dataset, images: Iterable[Reference]) -> Dataset:
    """The Structured Report of `series`, with the content tree `root` and `images` as evidence."""
    result = header_and_content(series, "SR", root, images)
    result.CompletionFlag = "COMPLETE"
    result.VerificationFlag = "UNVERIFIED"
    result.PreliminaryFlag = "PRELIMINARY"
    result.PerformedProcedureCodeSequence = []
    return result


def header_and_content(
    series: Series, modality: str, root: Dataset, evidence: Iterable[Reference]
) -> Dataset:
    """What a Structured Report and a Key Object Selection document have in common."""
    study_uid = series.edition.study_uid
    # highdicom has no class for a CAD report, and its others copy the whole tree, which is slow.
    result = hd.SOPClass(
        study_instance_uid=study_uid,
        sop_class_uid=series.sop_class_uid,
        modality=modality,
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **series.instance_arguments(1),
    )
    result.update(root)
    items.keep_encoding(result)
    result.ReferencedPerformedProcedureStepSequence = []
    if evidence := list(evidence):
        result.CurrentRequestedProcedureEvidenceSequence = [references(study_uid, evidence)]
    return series.sign(result)


def library_entries(report: Report, sides: Mapping[str, sr.CodedConcept]) -> list[Dataset]:
    """One image library entry per source, in the order of `report.sources`.

    `sides` holds the template's codes for laterality. highdicom's own entries fail without a
    pixel spacing, and leave out the view.
    """
    return [
        items.node(items.image(header, CONTAINS), _descriptors(header, sides))
        for header in report.sources.values()
    ]


def _descriptors(header: Header, sides: Mapping[str, sr.CodedConcept]) -> Iterator[Dataset]:
    if side := header.position.laterality:
        yield items.code(dcm("111027", "Image Laterality"), sides[side], ACQUISITION)
    if view := header.position.view:
        modifiers = [
            items.code(dcm("111032", "Image View Modifier"), code, MODIFIER)
            for code in map(codes.modifier_code, header.position.modifiers)
            if code
        ]
        entry = items.code(codes.IMAGE_VIEW, codes.view_code(view), ACQUISITION)
        yield items.node(entry, modifiers)
    if directions := valid_orientation(header):
        row, column = directions
        yield items.text(dcm("111044", "Patient Orientation Row"), row, ACQUISITION)
        yield items.text(dcm("111043", "Patient Orientation Column"), column, ACQUISITION)
    if header.spacing_mm:
        vertical, horizontal = header.spacing_mm
        for name, spacing in (
            (dcm("111026", "Horizontal Pixel Spacing"), horizontal),
            (dcm("111066", "Vertical Pixel Spacing"), vertical),
        ):
            yield items.number(name, spacing, codes.MILLIMETER, ACQUISITION)
