"""A run folder: what was trained on what, and the checkpoint to resume or export."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from cemnode.settings_file import Strict
from cemtrain.bpe.network import BpeClassifier
from cemtrain.detector.outline_guided import OutlineGuidedDetector
from cemtrain.detector.yolov5 import SIZES, YoloV5
from cemtrain.errors import DataError
from cemtrain.network import Network
from cemtrain.recipe import Recipe


class RunRecord(Strict):
    recipe: Recipe
    held_out_fold: int | None
    data_digest: str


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
    def start(cls, folder: Path, record: RunRecord) -> "Run":
        """Begin a run, or take up the one in `folder` if it is the same."""
        if (folder / "run.json").exists() and cls.open(folder).record != record:
            raise DataError(f"{folder} holds a run with another recipe, fold or data set")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "run.json").write_text(record.model_dump_json(indent=2))
        return cls(folder, record)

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
        network.load_state_dict(state["network"])
        return network.eval()


def build_network(recipe: Recipe) -> Network:
    if recipe.task == "detection" and recipe.backbone in SIZES:
        return YoloV5(recipe)
    try:
        return (
            OutlineGuidedDetector(recipe) if recipe.task == "detection" else BpeClassifier(recipe)
        )
    except RuntimeError as error:  # how timm reports an unknown name or unfit weights
        raise DataError(f"cannot build {recipe.backbone}: {error}") from error
