"""The `sr` output: a TID 1500 Measurement Report in a Comprehensive 3D SR."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from cemnode import __version__
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import Box, Bpe, ViewResult
from cemnode.reports import codes, identity, wording
from cemnode.reports.codes import dcm
from cemnode.reports.image_library import IMAGE_LIBRARY, library_entries
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report


def build(report: Report) -> list[Dataset]:
    device = sr.DeviceObserverIdentifyingAttributes(
        generate_uid(entropy_srcs=[identity.PRODUCT, __version__]), name=identity.PRODUCT
    )
    content = sr.MeasurementReport(
        sr.ObservationContext(
            observer_device_context=sr.ObserverContext(
                sr.CodedConcept("121007", "DCM", "Device"), device
            )
        ),
        procedure_reported=codes.IMAGING_PROCEDURE,
        imaging_measurements=[*_lesion_groups(report), *_summary_groups(report)],
    )
    # Plain viewers show a report from the top, so the summary goes ahead of the library.
    *context, measurements = content[0].ContentSequence
    texts = [
        sr.TextContentItem(codes.private(heading), text, "CONTAINS")
        for heading, text in wording.statements(report).items()
    ]
    images = _container(dcm("126200", "Image Library Group"), library_entries(report, codes.SIDES))
    content[0].ContentSequence = sr.ContentSequence(
        [
            *context,
            _container(codes.QUALITATIVE_EVALUATIONS, texts),
            measurements,
            _container(IMAGE_LIBRARY, [images]),
        ]
    )
    document = sr.Comprehensive3DSR(
        evidence=[identity.anonymous(source) for source in report.sources.values()],
        content=content[0],
        sop_instance_uid=identity.new_uid(),
        instance_number=1,
        is_complete=True,
        coding_schemes=codes.scheme_identification(),
        **identity.series_arguments(report, OutputKind.SR),
    )
    if earlier := identity.predecessors(report, OutputKind.SR):
        document.PredecessorDocumentsSequence = earlier
    return [identity.sign(document, report)]


def outline(box: Box) -> np.ndarray:
    x0, y0, x1, y1 = box
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)])


def _lesion_groups(report: Report) -> Iterator[sr.PlanarROIMeasurementsAndQualitativeEvaluations]:
    marks = [(v, n, mark) for v in report.result.views for n, mark in enumerate(v.marks, 1)]
    for view, number, mark in sorted(marks, key=lambda entry: -entry[2].score):
        measurements = [sr.Measurement(codes.SUSPICION_SCORE, round(mark.score, 3), codes.NO_UNITS)]
        sides = zip((codes.BOX_LONG_SIDE, codes.BOX_SHORT_SIDE), mark.size_mm or (), strict=False)
        measurements += [sr.Measurement(name, size, codes.MILLIMETER) for name, size in sides]
        image = sr.SourceImageForRegion(*_reference(report, view.recombined_uid))
        yield sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            referenced_region=sr.ImageRegion("POLYLINE", outline(mark.box), image),
            finding_type=codes.LESION,
            measurements=measurements,
            **_group(
                f"{view.label} mark {number}", view.laterality, report.models.detector.manifest
            ),
        )


def _summary_groups(report: Report) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    result = report.result
    detector, classifier = report.models.detector.manifest, report.models.classifier.manifest

    def images(uids: Sequence[str]) -> list[sr.SourceImageForMeasurementGroup]:
        return [sr.SourceImageForMeasurementGroup(*_reference(report, uid)) for uid in uids]

    def bpe_group(
        name: str, side: str, grade: Bpe, views: Sequence[ViewResult]
    ) -> sr.MeasurementsAndQualitativeEvaluations:
        return sr.MeasurementsAndQualitativeEvaluations(
            qualitative_evaluations=[
                sr.QualitativeEvaluation(codes.BPE, codes.bpe_grade(grade.level))
            ],
            source_images=images([view.recombined_uid for view in views]),
            **_group(f"{name} BPE", side, classifier),
        )

    for side, breast in result.breasts.items():
        name, views = (
            f"{wording.SIDES[side]} breast",
            [v for v in result.views if v.laterality == side],
        )
        # Some viewers fail on a number that has neither a region nor children.
        score = sr.Measurement(
            codes.BREAST_SCORE,
            round(breast.score, 3),
            codes.NO_UNITS,
            algorithm_id=_algorithm(detector),
        )
        yield sr.MeasurementsAndQualitativeEvaluations(
            measurements=[score],
            source_images=images([view.recombined_uid for view in views]),
            **_group(name, side, detector),
        )
        yield bpe_group(name, side, breast.bpe, views)
    if result.bpe:
        yield bpe_group("Study", "", result.bpe, result.views)
    for view in result.views:
        yield bpe_group(view.label, view.laterality, view.bpe, [view])
    for omitted in result.not_assessed:
        yield sr.MeasurementsAndQualitativeEvaluations(
            qualitative_evaluations=[
                sr.QualitativeEvaluation(codes.ASSESSMENT, codes.NOT_ASSESSED)
            ],
            source_images=images([omitted.uid]),
            **_group(f"{omitted.label} not assessed", omitted.laterality, detector),
        )


def _group(name: str, side: str, manifest: DetectorManifest | BpeManifest) -> dict[str, Any]:
    return {
        "tracking_identifier": sr.TrackingIdentifier(identity.new_uid(), name),
        "algorithm_id": _algorithm(manifest),
        "finding_sites": [sr.FindingSite(codes.BREAST, codes.SIDES.get(side))],
    }


def _algorithm(manifest: DetectorManifest | BpeManifest) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(manifest.name, manifest.version)


def _reference(report: Report, uid: str) -> tuple[str, str]:
    return report.sources[uid].SOPClassUID, uid


def _container(name: Code, children: Sequence[sr.ContentItem]) -> sr.ContainerContentItem:
    item = sr.ContainerContentItem(name, is_content_continuous=False, relationship_type="CONTAINS")
    item.ContentSequence = sr.ContentSequence(children)
    return item
