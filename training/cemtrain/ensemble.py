"""Finished runs that are served together. A single run is an ensemble of one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cemnode.analysis.geometry import Pass
from cemnode.analysis.manifest import BpeManifest, DetectorManifest, Fusion, Member
from cemnode.analysis.results import BPE_LEVELS
from cemnode.settings_file import describe
from cemtrain.dataset import Case, Dataset
from cemtrain.detector.base import CLASSES
from cemtrain.detector.yolov5 import SIZES as YOLO_SIZES
from cemtrain.errors import DataError
from cemtrain.onnx_weights import to_onnx
from cemtrain.origin import BundleOrigin
from cemtrain.provenance import token
from cemtrain.recipe import Recipe
from cemtrain.run import Run
from cemtrain.samples import prepare

EXPORT_EXAMPLES = 8
NO_LIMIT = 1e9


@dataclass(frozen=True)
class Ensemble:
    runs: Sequence[Run]
    dataset: Dataset

    def __post_init__(self) -> None:
        for run in self.runs:
            if run.record.data_digest != self.dataset.digest():
                raise DataError(f"{run.folder} was trained on another data set")
        if len({recipe.interface for recipe in self.recipes}) > 1:
            raise DataError("the members of an ensemble must share task, geometry and channels")

    @classmethod
    def by_fold(cls, runs: Sequence[Run], dataset: Dataset) -> list["Ensemble"]:
        """One ensemble for each held-out fold, all of the same recipes."""
        groups = defaultdict(list)
        for run in runs:
            if run.record.held_out_fold is None:
                raise DataError(f"{run.folder} held no fold out, so it cannot be scored")
            groups[run.record.held_out_fold].append(run)
        ensembles = [cls(groups[fold], dataset) for fold in sorted(groups)]
        if not all(ensemble.is_like(ensembles[0]) for ensemble in ensembles):
            raise DataError("every fold must be held out by runs of the same recipes")
        return ensembles

    @property
    def recipes(self) -> list[Recipe]:
        return [run.record.recipe for run in self.runs]

    @property
    def origins(self) -> list[BundleOrigin]:
        return [origin for run in self.runs if (origin := run.record.started_from_bundle)]

    @property
    def seen(self) -> set[str]:
        """See `provenance`."""
        own = {token(case) for case in self.cases(held_out=False) if not case.is_refused}
        return own.union(*(origin.seen for origin in self.origins))

    @property
    def held_out_fold(self) -> int | None:
        """The fold that no member saw."""
        folds = {run.record.held_out_fold for run in self.runs}
        return folds.pop() if len(folds) == 1 else None

    def is_like(self, other: "Ensemble") -> bool:
        return sorted(run.method for run in self.runs) == sorted(run.method for run in other.runs)

    def cases(self, held_out: bool) -> list[Case]:
        usable = filter(self.recipes[0].takes, self.dataset.cases)
        return [case for case in usable if (case.fold == self.held_out_fold) == held_out]

    def weights(self) -> list[bytes]:
        return [self._converted(run) for run in self.runs]

    def draft_manifest(
        self,
        scales: Sequence[float] = (1,),
        fusion: Sequence[float] = (0, 0),
        name: str = "draft",
        version: str = "0",
    ) -> DetectorManifest | BpeManifest:
        """Enough to run the members. Checksums, calibration and figures are the exporter's."""
        recipe = self.recipes[0]
        try:
            shared: dict[str, Any] = {
                "name": name,
                "version": version,
                "members": [Member(file="draft", sha256="")],
                "channels": recipe.channels,
                "geometry": recipe.input_geometry,
                # With both flips, the result does not depend on which way up an image was stored.
                "test_time_augmentation": [
                    Pass(flip=flip, scale=scale) for scale in scales for flip in (False, True)
                ],
                "labels": " ".join(
                    dict.fromkeys(each.labels for each in (*self.origins, *self.recipes))
                ),
            }
            if recipe.task == "detection":
                return DetectorManifest(
                    **shared,
                    classes=CLASSES,
                    threshold=1,
                    fusion=Fusion(other_views=fusion[0], other_breast=fusion[1]),
                    low_energy_limit=NO_LIMIT if self._knows_low_energy else None,
                )
            return BpeManifest(**shared, classes=BPE_LEVELS)
        except ValidationError as error:
            raise DataError(describe(error)) from error

    @property
    def _knows_low_energy(self) -> bool:
        has_layer = not any(recipe.backbone in YOLO_SIZES for recipe in self.recipes)
        return has_layer and any(case.low_energy for case in self.dataset.cases)

    def _converted(self, run: Run) -> bytes:
        """A finished run never changes, so its folder keeps the conversion."""
        path = run.folder / "weights.onnx"
        if not path.exists():
            cases = [c for c in self.cases(held_out=False) if not c.is_refused][:EXPORT_EXAMPLES]
            examples = [prepare(self.dataset, case, run.record.recipe).pixels for case in cases]
            unfinished = path.with_suffix(".part")
            unfinished.write_bytes(to_onnx(run.trained_network(), examples))
            unfinished.replace(path)
        return path.read_bytes()
