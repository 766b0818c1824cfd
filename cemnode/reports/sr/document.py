"""What the Structured Reports share: the header, the image library and common content items."""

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
from cemnode.study.header import Header

CONTAINS = sr.RelationshipTypeValues.CONTAINS
MODIFIER = sr.RelationshipTypeValues.HAS_CONCEPT_MOD
PROPERTY = sr.RelationshipTypeValues.HAS_PROPERTIES
ACQUISITION = sr.RelationshipTypeValues.HAS_ACQ_CONTEXT
OBSERVATION = sr.RelationshipTypeValues.HAS_OBS_CONTEXT
INFERRED = sr.RelationshipTypeValues.INFERRED_FROM
SELECTED = sr.RelationshipTypeValues.SELECTED_FROM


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
    result.ReferencedPerformedProcedureStepSequence = []
    if evidence := list(evidence):
        result.CurrentRequestedProcedureEvidenceSequence = [references(study_uid, evidence)]
    return series.sign(result)


def with_children(item: sr.ContentItem, children: Iterable[sr.ContentItem]) -> sr.ContentItem:
    """Give `item` these children, if there are any, and return it."""
    if children := list(children):
        item.ContentSequence = sr.ContentSequence(children)
    return item


def language_item() -> sr.ContentItem:
    """TID 1204: the report is in English."""
    return sr.CodeContentItem(codes.LANGUAGE, codes.ENGLISH, MODIFIER)


def image_item(
    image: Header | Reference, relationship: sr.RelationshipTypeValues
) -> sr.ContentItem:
    """A reference to a source image."""
    return sr.ImageContentItem(
        codes.SOURCE, image.sop_class_uid, image.uid, relationship_type=relationship
    )


def container(name: sr.CodedConcept, children: Iterable[sr.ContentItem]) -> sr.ContentItem:
    """A container that its parent contains."""
    item = sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=CONTAINS)
    return with_children(item, children)


def tracking_identifier(name: str) -> sr.ContentItem:
    """TID 4108 without a UID."""
    return sr.TextContentItem(dcm("112039", "Tracking Identifier"), name, OBSERVATION)


def library_entries(report: Report, sides: Mapping[str, sr.CodedConcept]) -> list[sr.ContentItem]:
    """One image library entry per source, in the order of `report.sources`.

    `sides` holds the template's codes for laterality. highdicom's own entries fail without a
    pixel spacing, and leave out the view.
    """
    return [
        with_children(image_item(header, CONTAINS), _descriptors(header, sides))
        for header in report.sources.values()
    ]


def _descriptors(header: Header, sides: Mapping[str, sr.CodedConcept]) -> Iterator[sr.ContentItem]:
    if side := header.position.laterality:
        yield sr.CodeContentItem(dcm("111027", "Image Laterality"), sides[side], ACQUISITION)
    if view := header.position.view:
        modifiers = [
            sr.CodeContentItem(dcm("111032", "Image View Modifier"), code, MODIFIER)
            for code in map(codes.modifier_code, header.position.modifiers)
            if code
        ]
        entry = sr.CodeContentItem(codes.IMAGE_VIEW, codes.view_code(view), ACQUISITION)
        yield with_children(entry, modifiers)
    if directions := valid_orientation(header):
        row, column = directions
        yield sr.TextContentItem(dcm("111044", "Patient Orientation Row"), row, ACQUISITION)
        yield sr.TextContentItem(dcm("111043", "Patient Orientation Column"), column, ACQUISITION)
    if header.spacing_mm:
        vertical, horizontal = header.spacing_mm
        for name, spacing in (
            (dcm("111026", "Horizontal Pixel Spacing"), horizontal),
            (dcm("111066", "Vertical Pixel Spacing"), vertical),
        ):
            yield sr.NumContentItem(name, spacing, codes.MILLIMETER, relationship_type=ACQUISITION)
