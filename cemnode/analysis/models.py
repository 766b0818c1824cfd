"""The pair of bundles in use, and the analysis of one view with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cemnode.analysis import bpe, lesions
from cemnode.analysis.bundle import Bundle, Channels, released_bundle
from cemnode.analysis.fusion import Scores, fuse
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import Box, Bpe, Finding, ViewResult
from cemnode.analysis.runtime import Array
from cemnode.imaging.breast import Breast, find_breast
from cemnode.imaging.frame import Frame, Orientation, Picture
from cemnode.imaging.plausibility import check_recombined
from cemnode.imaging.raster import Raster
from cemnode.study.grouping import View
from cemnode.study.header import Header
from cemnode.study.roles import Role

PICTURE_SIDE = 720  # the most that a capture shows


@dataclass(frozen=True)
class ViewAnalysis:
    """A view's result, with what captures are drawn from. The arrays all span `frame`."""

    view: View
    bpe: Bpe
    findings: tuple[Finding, ...]
    frame: Frame
    picture: Picture
    malignant_heat: Array
    benign_heat: Array
    bpe_maps: Array  # by row, column and grade

    @cached_property
    def result(self) -> ViewResult:
        view = self.view
        return ViewResult(
            label=view.label,
            laterality=view.position.laterality,
            view=view.position.view,
            modifiers=view.position.modifiers,
            recombined_uid=view.recombined.uid,
            low_energy_uid=view.low_energy.uid if view.low_energy else None,
            high_energy_uid=view.high_energy.uid if view.high_energy else None,
            bpe=self.bpe,
            findings=self.findings,
        )

    @property
    def extent_mm(self) -> tuple[float, float]:
        return _extent_mm(self.frame, self.view.recombined)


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
    def channels(self) -> set[Role]:
        return {*self.detector.manifest.channels, *self.classifier.manifest.channels}

    def analyse(self, view: View, read: Callable[[Header], Raster]) -> ViewAnalysis:
        """Raises `UnusableImage`. Only the channels that a bundle needs are read."""
        header, position = view.recombined, view.position
        low = (
            read(view.low_energy) if view.low_energy and Role.LOW_ENERGY in self.channels else None
        )
        stated = Orientation.from_dicom(header.orientation, position.laterality)
        channels = cut_channels(read(header), low, stated, header.spacing_mm)
        breast = channels[Role.RECOMBINED]

        manifest = self.detector.manifest
        passes = lesions.detect(self.detector, channels)
        boxes, scores = lesions.suppress(passes)
        findings = [
            _finding(tuple(box.round(1)), round(score, 6), manifest.threshold, header)
            for box, score in zip(
                breast.frame.boxes_to_stored(boxes), manifest.calibration.apply(scores), strict=True
            )
        ]
        grade, bpe_maps = bpe.grade(self.classifier, channels)
        malignant = [lesions.heat(p.boxes, manifest.calibration.apply(p.malignant)) for p in passes]
        benign = [lesions.heat(p.boxes, p.benign) for p in passes]
        heats = np.mean(malignant, axis=0), np.mean(benign, axis=0)
        picture = _picture(breast, header)
        return ViewAnalysis(view, grade, tuple(findings), breast.frame, picture, *heats, bpe_maps)

    def fused(self, views: Sequence[ViewAnalysis]) -> list[ViewAnalysis]:
        """The views of one study, with their scores weighed against each other."""
        manifest = self.detector.manifest
        sides = [view.view.position.laterality for view in views]
        alone = [np.array([finding.score for finding in view.findings]) for view in views]
        return [
            _rescored(view, scores, manifest.threshold)
            for view, scores in zip(views, fuse(manifest.fusion, sides, alone), strict=True)
        ]


def cut_channels(
    recombined: Raster,
    low_energy: Raster | None,
    stated: Orientation | None = None,
    spacing_mm: tuple[float, float] | None = None,
) -> Channels:
    """The networks' input channels. Raises `UnusableImage`."""
    breast = replace(find_breast(recombined, stated), spacing_mm=spacing_mm)
    check_recombined(breast)
    if low_energy is None:
        return {Role.RECOMBINED: breast}
    return {Role.RECOMBINED: breast, Role.LOW_ENERGY: breast.same_region(low_energy)}


def _finding(box: Box, score: float, threshold: float, header: Header) -> Finding:
    size = None
    if header.spacing_mm:
        sides = (box[3] - box[1]) * header.spacing_mm[0], (box[2] - box[0]) * header.spacing_mm[1]
        size = round(max(sides), 1), round(min(sides), 1)
    reported = bool(score >= threshold)
    return Finding(box=box, score=score, view_score=score, reported=reported, size_mm=size)


def _rescored(view: ViewAnalysis, scores: Scores, threshold: float) -> ViewAnalysis:
    findings = tuple(
        finding.model_copy(update={"score": score, "reported": score >= threshold})
        for finding, score in zip(view.findings, scores.round(6).tolist(), strict=True)
    )
    gain = scores.max(initial=0) / max(view.result.score, 1e-6)
    heat = (view.malignant_heat * np.float32(gain)).clip(max=1)
    return replace(view, findings=findings, malignant_heat=heat)


def _extent_mm(frame: Frame, header: Header) -> tuple[float, float]:
    """Height and width as hung. It only lays out captures, so a usual spacing may stand in."""
    return frame.extent_mm(header.spacing_mm or (0.1, 0.1))


def _picture(breast: Breast, header: Header) -> Picture:
    extent = _extent_mm(breast.frame, header)
    rows, columns = (max(1, round(PICTURE_SIDE * side / max(extent))) for side in extent)
    return breast.sketched((rows, columns))
