"""A bundle that a run starts from."""

from pathlib import Path

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.calibration import GradeCalibration
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.settings_file import Strict
from cemnode.study.header import UNUSUAL_KINDS, ImageKind
from cemtrain.data.dataset import CaseSet
from cemtrain.data.provenance import seen_by, unseen
from cemtrain.engine.recipe import Recipe
from cemtrain.errors import DataError


class BundleOrigin(Strict):
    """What a run's record keeps of the bundle that it started from."""

    name: str
    version: str
    sha256: str
    labels: str
    seen: tuple[str, ...]
    cannot_assess: tuple[ImageKind, ...] = tuple(sorted(UNUSUAL_KINDS))
    # Runs of 0.3.1 did not record the rest.
    folder: Path | None = None
    outputs: tuple[str, ...] = ()
    scales: tuple[float, ...] = (1,)
    other_views: float = 0
    grade_calibration: GradeCalibration | None = None

    @classmethod
    def of(cls, bundle: Bundle, dataset: CaseSet, fold: int | None) -> "BundleOrigin":
        """Raises `DataError` if the bundle learned from patients of the held-out `fold`."""
        manifest = bundle.manifest
        seen = seen_by(bundle, dataset.cases)
        held_out = [] if fold is None else dataset.fold(fold)
        if len(unseen(held_out, seen)) < len(held_out):
            raise DataError(
                f"{manifest.name} learned from patients of fold {fold}, which would leak"
            )
        named = manifest.model_dump(include={"name", "version", "labels", "cannot_assess"})
        if isinstance(manifest, DetectorManifest):
            named["other_views"] = manifest.fusion.other_views
        else:
            named["grade_calibration"] = manifest.calibration
        return cls(
            **named,
            sha256=manifest.members[0].sha256,
            seen=tuple(sorted(seen)),
            folder=bundle.folder and bundle.folder.resolve(),
            outputs=manifest.outputs,
            scales=tuple(dict.fromkeys(each.scale for each in manifest.test_time_augmentation)),
        )


def open_origin(folder: Path, recipe: Recipe) -> Bundle:
    """The bundle in `folder`, if the recipe can fine-tune it. Raises `DataError` if not."""
    bundle = (
        Bundle.read(folder, DetectorManifest)
        if recipe.task == "detection"
        else Bundle.read(folder, BpeManifest)
    )
    manifest = bundle.manifest
    if (manifest.geometry, manifest.channels) != (recipe.input_geometry, recipe.channels):
        raise DataError(f"{folder} must share geometry and channels with the recipe")
    if len(manifest.members) > 1:
        raise DataError(f"{folder} is an ensemble; start from one of its runs")
    return bundle
