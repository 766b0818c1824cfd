"""A run folder: what was trained on what, and the checkpoint to resume or export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from cemnode.analysis.bundle import Bundle
from cemnode.settings_file import Strict
from cemtrain.bpe.network import BpeClassifier
from cemtrain.dataset import Dataset
from cemtrain.detector.outline_guided import OutlineGuidedDetector
from cemtrain.detector.yolov5 import SIZES, YoloV5
from cemtrain.errors import DataError
from cemtrain.network import Network
from cemtrain.origin import BundleOrigin
from cemtrain.recipe import Recipe


class RunRecord(Strict):
    recipe: Recipe
    held_out_fold: int | None
    data_digest: str
    teachers: tuple[Recipe, ...] = ()
    started_from: Recipe | None = None
    started_from_bundle: BundleOrigin | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    record: RunRecord

    @classmethod
    def open(cls, folder: Path) -> "Run":
        try:
            return cls(folder, RunRecord.model_validate_json((folder / "run.json").read_bytes()))
        except (OSError, ValidationError) as error:
            raise DataError(f"{folder} holds no training run") from error

    @classmethod
    def start(
        cls,
        folder: Path,
        recipe: Recipe,
        dataset: Dataset,
        fold: int | None,
        teachers: Sequence["Run"] = (),
        origin: "Run | Bundle | None" = None,
    ) -> "Run":
        """Begin a run, or take up the one in `folder` if it is the same."""
        if fold is not None:
            dataset.fold(fold)
        bundle, origin = (origin, None) if isinstance(origin, Bundle) else (None, origin)
        record = RunRecord(
            recipe=recipe,
            held_out_fold=fold,
            data_digest=dataset.digest(),
            teachers=tuple(teacher.record.recipe for teacher in teachers),
            started_from=origin.record.recipe if origin else None,
            started_from_bundle=BundleOrigin.of(bundle, dataset, fold) if bundle else None,
        )
        for source in filter(None, [*teachers, origin]):
            _check_source(source, record)
        if teachers and {each.backbone for each in (recipe, *record.teachers)} & set(SIZES):
            raise DataError("YOLOv5 takes no part in distillation")
        if origin and origin.record.recipe.backbone != recipe.backbone:
            raise DataError(f"{origin.folder} has another backbone")
        if not (folder / "run.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "run.json").write_text(record.model_dump_json(indent=2))
        elif cls.open(folder).record != record:
            raise DataError(f"{folder} holds a run with another recipe, fold or data set")
        return cls(folder, record)

    @property
    def method(self) -> str:
        """Equal for runs that differ only in their data."""
        return self.record.model_dump_json(exclude={"held_out_fold", "data_digest"})

    def checkpoint(self) -> dict[str, Any] | None:
        path = self.folder / "checkpoint.pt"
        return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else None

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        unfinished = self.folder / "checkpoint.part"
        torch.save(state, unfinished)
        unfinished.replace(self.folder / "checkpoint.pt")

    def trained_network(self) -> Network:
        recipe, state = self.record.recipe, self.checkpoint()
        if state is None or state["epoch"] < recipe.epochs:
            raise DataError(f"the run in {self.folder} has not finished; repeat its train command")
        network = build_network(recipe.model_copy(update={"pretrained": False}))
        try:
            network.load_state_dict(state["network"])
        except RuntimeError as error:
            raise DataError(f"{self.folder} was trained by another release; train again") from error
        return network.eval()


def _check_source(source: Run, learner: RunRecord) -> None:
    """A run to learn from would pass on whatever it knows of the held-out patients."""
    record, folder = source.record, source.folder
    if (record.data_digest, record.held_out_fold) != (learner.data_digest, learner.held_out_fold):
        raise DataError(f"{folder} must hold out the same fold of the same data")
    if learner.recipe.interface != record.recipe.interface:
        raise DataError(f"{folder} must share task, geometry and channels with the recipe")
    if record.teachers or record.started_from or record.started_from_bundle:
        raise DataError(f"{folder} itself learned from another run, which a card could not state")


def build_network(recipe: Recipe) -> Network:
    if recipe.task == "detection" and recipe.backbone in SIZES:
        return YoloV5(recipe)
    try:
        return (
            OutlineGuidedDetector(recipe) if recipe.task == "detection" else BpeClassifier(recipe)
        )
    except RuntimeError as error:  # how timm reports an unknown name or unfit weights
        raise DataError(f"cannot build {recipe.backbone}: {error}") from error
    except OSError as error:
        raise DataError(
            f"cannot fetch {recipe.backbone}; name local `weights` in the recipe"
        ) from error
