"""A bundle that a run starts from."""

from pathlib import Path

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.settings_file import Strict
from cemtrain.dataset import Dataset
from cemtrain.errors import DataError
from cemtrain.provenance import seen_by, unseen
from cemtrain.recipe import Recipe


class BundleOrigin(Strict):
    """What a run's record keeps of it."""

    name: str
    version: str
    sha256: str
    labels: str
    seen: tuple[str, ...]

    @classmethod
    def of(cls, bundle: Bundle, dataset: Dataset, fold: int | None) -> "BundleOrigin":
        manifest, seen = bundle.manifest, seen_by(bundle, dataset.cases)
        held_out = [] if fold is None else dataset.fold(fold)
        if len(unseen(held_out, seen)) < len(held_out):
            raise DataError(
                f"{manifest.name} learned from patients of fold {fold}, which would leak"
            )
        named = manifest.model_dump(include={"name", "version", "labels"})
        return cls(**named, sha256=manifest.members[0].sha256, seen=tuple(sorted(seen)))


def open_origin(folder: Path, recipe: Recipe) -> Bundle:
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
