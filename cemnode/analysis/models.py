"""The pair of bundles in use, and the analysis of one view with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cemnode.analysis import bpe, findings
from cemnode.analysis.bundle import Bundle, released_bundle
from cemnode.analysis.findings import mass_score
from cemnode.analysis.findings.fusion import Scores, fuse
from cemnode.analysis.findings.heat import Heat
from cemnode.analysis.findings.outlines import measure
from cemnode.analysis.manifest import MASS_DESCRIPTOR, BpeManifest, DetectorManifest
from cemnode.analysis.results import Finding, ViewResult
from cemnode.analysis.view import ImageAnalysis, Maps, ViewAnalysis, picture_of
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.channels import Channels
from cemnode.imaging.frame import Orientation
from cemnode.imaging.nipple import find_nipple
from cemnode.imaging.raster import Raster
from cemnode.study.grouping import View
from cemnode.study.header import Header, ImageKind
from cemnode.study.roles import Role


@dataclass(frozen=True)
class Models:
    """The detector and the BPE classifier."""

    detector: Bundle[DetectorManifest]
    classifier: Bundle[BpeManifest]

    @classmethod
    def read(cls, detector: Path | None = None, classifier: Path | None = None) -> "Models":
        """Read two bundle folders, by default the released ones. Raises `BundleError`."""
        return cls(
            Bundle.read(detector or released_bundle("detector"), DetectorManifest),
            Bundle.read(classifier or released_bundle("bpe"), BpeManifest),
        )

    def one_pass_at_a_time(self) -> "Models":
        """The same models, for batches that keep every core busy anyway."""
        return Models(
            replace(self.detector, passes_at_once=1), replace(self.classifier, passes_at_once=1)
        )

    def prepare(self) -> None:
        """Load the weights now. Raises `BundleError` if they do not fit their manifest."""
        _ = self.detector.networks, self.classifier.networks

    @property
    def manifests(self) -> tuple[DetectorManifest, BpeManifest]:
        """The detector's manifest, then the classifier's."""
        return self.detector.manifest, self.classifier.manifest

    @property
    def channels(self) -> set[Role]:
        """The images of a view that either model takes."""
        return {role for manifest in self.manifests for role in manifest.channels}

    @property
    def unassessable(self) -> set[ImageKind]:
        """The kinds of image that either model cannot assess."""
        return {kind for manifest in self.manifests for kind in manifest.cannot_assess}

    def analyse(
        self, header: Header, recombined: Raster, low_energy: Raster | None
    ) -> ImageAnalysis:
        """Analyse a REC image, with its LE image if a bundle takes one. Raises `UnusableImage`."""
        stated = Orientation.from_dicom(header.orientation, header.position.laterality)
        channels = Channels.cut(recombined, low_energy, stated, header.spacing_mm)
        return self.analyse_channels(header, channels)

    def analyse_channels(self, header: Header, channels: Channels) -> ImageAnalysis:
        """Like `analyse`, for a breast that is cut out already."""
        breast = channels.recombined
        manifest = self.detector.manifest
        passes = findings.detect(self.detector, channels)
        found = [_finding(raw, manifest, breast) for raw in findings.suppress(passes)]
        grade, bpe_maps = bpe.grade(self.classifier, channels)
        malignant = [Heat.of(p.boxes, manifest.calibration.apply(p.malignant)) for p in passes]
        benign = [Heat.of(p.boxes, p.benign) for p in passes]
        picture = picture_of(breast, header)
        nipple = find_nipple(picture, header.position.is_from_above)
        maps = Maps(breast.frame, picture, malignant, benign, bpe_maps)
        return ImageAnalysis(grade, tuple(found), nipple, maps)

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


def _finding(raw: findings.RawFinding, manifest: DetectorManifest, breast: BreastCrop) -> Finding:
    """The finding in the stored matrix, with its calibrated score."""
    x0, y0, x1, y1 = breast.frame.boxes_to_stored(raw.box)[0].round(1).tolist()
    score = round(float(manifest.calibration.apply(np.array(raw.score))), 6)
    size = None
    if breast.spacing_mm:
        sides = (y1 - y0) * breast.spacing_mm[0], (x1 - x0) * breast.spacing_mm[1]
        size = round(max(sides), 1), round(min(sides), 1)
    measured = {}
    if raw.outline:
        stored = [breast.frame.points_to_stored(polygon) for polygon in raw.outline]
        measured = measure(stored, breast.spacing_mm)
    mass = raw.descriptors.get(MASS_DESCRIPTOR)
    if mass is None and raw.outline:
        mass = mass_score.from_outline(raw.outline, score, manifest.threshold)
    return Finding(
        box=(x0, y0, x1, y1),
        score=score,
        view_score=score,
        reported=score >= manifest.threshold,
        size_mm=size,
        mass_score=mass and round(mass, 3),
        **measured,
    )


def _rescored(finding: Finding, score: float, threshold: float) -> Finding:
    """Only a mark keeps its outline, and what was measured on it."""
    if score >= threshold:
        return finding.model_copy(update={"score": score, "reported": True})
    dropped = dict.fromkeys(("outline", "long_axis", "diameter_mm", "mass_score"))
    return finding.model_copy(update={"score": score, "reported": False, **dropped})


def _view_result(view: View, image: ImageAnalysis, scores: Scores, threshold: float) -> ViewResult:
    findings = tuple(
        _rescored(finding, score, threshold)
        for finding, score in zip(image.findings, scores.round(6).tolist(), strict=True)
    )
    x, y = image.maps.frame.points_to_stored((image.nipple.x, image.nipple.y)).round(1).tolist()
    has_nipple = image.nipple.is_found and view.position.shows_whole_breast
    return ViewResult(
        label=view.label,
        laterality=view.position.laterality,
        view=view.position.view,
        modifiers=view.position.modifiers,
        recombined_uid=view.recombined.uid,
        low_energy_uid=view.low_energy.uid if view.low_energy else None,
        high_energy_uid=view.high_energy.uid if view.high_energy else None,
        bpe=image.bpe,
        nipple=(x, y) if has_nipple else None,
        findings=findings,
        lossy=view.lossy,
    )
