"""The pair of bundles in use, and the analysis of one view with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cemnode.analysis import bpe, findings
from cemnode.analysis.bundle import Bundle, released_bundle
from cemnode.analysis.fusion import Scores, fuse
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import Box, Finding, ViewResult
from cemnode.analysis.view import ImageAnalysis, Maps, ViewAnalysis, picture_of
from cemnode.imaging.channels import cut_channels
from cemnode.imaging.frame import Orientation
from cemnode.imaging.raster import Raster
from cemnode.study.grouping import View
from cemnode.study.header import Header
from cemnode.study.roles import Role


@dataclass(frozen=True)
class Models:
    detector: Bundle[DetectorManifest]
    classifier: Bundle[BpeManifest]

    @classmethod
    def read(cls, detector: Path | None = None, classifier: Path | None = None) -> "Models":
        return cls(
            Bundle.read(detector or released_bundle("detector"), DetectorManifest),
            Bundle.read(classifier or released_bundle("bpe"), BpeManifest),
        )

    def prepare(self) -> None:
        """Raises `BundleError` if the weights do not fit their manifest."""
        _ = self.detector.networks, self.classifier.networks

    @property
    def manifests(self) -> tuple[DetectorManifest, BpeManifest]:
        return self.detector.manifest, self.classifier.manifest

    @property
    def channels(self) -> set[Role]:
        return {role for manifest in self.manifests for role in manifest.channels}

    def analyse(
        self, header: Header, partner: Header | None, read: Callable[[Header], Raster]
    ) -> ImageAnalysis:
        """Analyse a REC image. Its LE `partner` is read only if a bundle needs it.

        Raises `UnusableImage`.
        """
        low = read(partner) if partner and Role.LOW_ENERGY in self.channels else None
        stated = Orientation.from_dicom(header.orientation, header.position.laterality)
        channels = cut_channels(read(header), low, stated, header.spacing_mm)
        breast = channels[Role.RECOMBINED]

        manifest = self.detector.manifest
        passes = findings.detect(self.detector, channels)
        boxes, scores = findings.suppress(passes)
        found = [
            _finding(tuple(box.round(1)), round(score, 6), manifest.threshold, header)
            for box, score in zip(
                breast.frame.boxes_to_stored(boxes), manifest.calibration.apply(scores), strict=True
            )
        ]
        grade, bpe_maps = bpe.grade(self.classifier, channels)
        malignant = [
            findings.heat(p.boxes, manifest.calibration.apply(p.malignant)) for p in passes
        ]
        benign = [findings.heat(p.boxes, p.benign) for p in passes]
        heats = np.mean(malignant, axis=0), np.mean(benign, axis=0)
        maps = Maps(breast.frame, picture_of(breast, header), *heats, bpe_maps)
        return ImageAnalysis(grade, tuple(found), maps)

    def fused(self, analysed: Sequence[tuple[View, ImageAnalysis]]) -> list[ViewAnalysis]:
        """The views of one study, with their scores weighed against each other."""
        manifest = self.detector.manifest
        sides = [view.position.laterality for view, _ in analysed]
        alone = [np.array([each.score for each in image.findings]) for _, image in analysed]
        fused = fuse(manifest.fusion, sides, alone)
        return [
            ViewAnalysis(view, _view_result(view, image, scores, manifest.threshold), image)
            for (view, image), scores in zip(analysed, fused, strict=True)
        ]


def _finding(box: Box, score: float, threshold: float, header: Header) -> Finding:
    size = None
    if header.spacing_mm:
        sides = (box[3] - box[1]) * header.spacing_mm[0], (box[2] - box[0]) * header.spacing_mm[1]
        size = round(max(sides), 1), round(min(sides), 1)
    reported = bool(score >= threshold)
    return Finding(box=box, score=score, view_score=score, reported=reported, size_mm=size)


def _view_result(view: View, image: ImageAnalysis, scores: Scores, threshold: float) -> ViewResult:
    findings = tuple(
        finding.model_copy(update={"score": score, "reported": score >= threshold})
        for finding, score in zip(image.findings, scores.round(6).tolist(), strict=True)
    )
    return ViewResult(
        label=view.label,
        laterality=view.position.laterality,
        view=view.position.view,
        modifiers=view.position.modifiers,
        recombined_uid=view.recombined.uid,
        low_energy_uid=view.low_energy.uid if view.low_energy else None,
        high_energy_uid=view.high_energy.uid if view.high_energy else None,
        bpe=image.bpe,
        findings=findings,
    )
