"""A run folder: what was trained on what, and the checkpoint to resume or export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BeforeValidator, ValidationError

from cemnode.analysis.bundle import Bundle
from cemnode.imaging.intensity import Intensity
from cemnode.settings_file import Strict
from cemtrain.data.dataset import CaseSet
from cemtrain.engine.curves import EVENTS_FOLDER, VERSIONS_FILE
from cemtrain.engine.origin import BundleOrigin
from cemtrain.engine.recipe import Recipe
from cemtrain.errors import DataError
from cemtrain.models.build import build_network
from cemtrain.models.network import Network
from cemtrain.output_folder import OutputFolder

WEIGHTS_FILE = "weights-format-3.onnx"  # the conversion that export keeps
RESULT_FILES = ("checkpoint.pt", "curves.csv", "curves.png", WEIGHTS_FILE)


def _with_its_intensity(recipe: object) -> object:
    """A stored recipe states every key, so one without `intensity` predates the choice."""
    return {"intensity": Intensity.WINDOW} | recipe if isinstance(recipe, dict) else recipe


StoredRecipe = Annotated[Recipe, BeforeValidator(_with_its_intensity)]


class RunRecord(Strict):
    """`run.json`: what is trained, on what, and from which first weights."""

    recipe: StoredRecipe
    held_out_fold: int | None
    data_digest: str
    teachers: tuple[StoredRecipe, ...] = ()
    started_from: StoredRecipe | None = None
    started_from_bundle: BundleOrigin | None = None


@dataclass(frozen=True)
class Run:
    """A run's folder and its record."""

    folder: Path
    record: RunRecord

    @classmethod
    def open(cls, folder: Path) -> "Run":
        """The run in `folder`. Raises `DataError`."""
        try:
            return cls(folder, RunRecord.model_validate_json((folder / "run.json").read_bytes()))
        except (OSError, ValidationError) as error:
            raise DataError(f"{folder} holds no training run") from error

    @classmethod
    def start(
        cls,
        folder: Path,
        recipe: Recipe,
        dataset: CaseSet,
        fold: int | None,
        teachers: Sequence["Run"] = (),
        origin: "Run | Bundle | None" = None,
    ) -> "Run":
        """Begin a run, or take up the one in `folder` if it is the same. Raises `DataError`.

        Another run there is replaced only if it failed before it saved anything.
        """
        if fold is not None:
            dataset.fold(fold)
        bundle = origin if isinstance(origin, Bundle) else None
        first_run = origin if isinstance(origin, Run) else None
        record = RunRecord(
            recipe=recipe,
            held_out_fold=fold,
            data_digest=dataset.digest(),
            teachers=tuple(teacher.record.recipe for teacher in teachers),
            started_from=first_run.record.recipe if first_run else None,
            started_from_bundle=BundleOrigin.of(bundle, dataset, fold) if bundle else None,
        )
        begun = cls.open(folder) if (folder / "run.json").exists() else None
        if begun and _as_begun(record, begun.record) == begun.record:
            _check_sources(begun.record, teachers, first_run)
            return begun
        _check_sources(record, teachers, first_run)
        if not begun:
            OutputFolder(folder).check([*RESULT_FILES, VERSIONS_FILE, EVENTS_FOLDER])
        elif any((folder / name).exists() for name in RESULT_FILES):
            raise DataError(f"{folder} holds a run with another recipe, fold or data set")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / VERSIONS_FILE).unlink(missing_ok=True)
        (folder / "run.json").write_text(record.model_dump_json(indent=2), encoding="utf-8")
        return cls(folder, record)

    @property
    def method(self) -> str:
        """Equal for runs that differ only in their data, and in which bundle they fine-tune."""
        left_out = {"held_out_fold", "data_digest", "started_from_bundle"}
        is_fine_tuned = self.record.started_from_bundle is not None
        return f"{self.record.model_dump_json(exclude=left_out)} {is_fine_tuned}"

    def checkpoint(self) -> dict[str, Any] | None:
        """The last saved state, if there is one."""
        path = self.folder / "checkpoint.pt"
        return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else None

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        """Replace the saved state in one step, so that an interruption leaves a whole one."""
        unfinished = self.folder / "checkpoint.part"
        torch.save(state, unfinished)
        unfinished.replace(self.folder / "checkpoint.pt")

    def trained_network(self) -> Network:
        """The network with its averaged weights. Raises `DataError` if the run is unfinished."""
        recipe = self.record.recipe
        state = self.checkpoint()
        if state is None or state["epoch"] < recipe.epochs:
            raise DataError(f"the run in {self.folder} has not finished; repeat its train command")
        network = build_network(recipe.model_copy(update={"pretrained": False}))
        try:
            network.load_state_dict(state["network"])
        except RuntimeError as error:
            raise DataError(f"{self.folder} was trained by another release; train again") from error
        return network.eval()


def _as_begun(record: RunRecord, begun: RunRecord) -> RunRecord:
    """`record` with what a begun run keeps: its default intensity, and its notes on its bundle."""
    if "intensity" not in record.recipe.model_fields_set:
        recipe = record.recipe.model_copy(update={"intensity": begun.recipe.intensity})
        record = record.model_copy(update={"recipe": recipe})
    now = record.started_from_bundle
    then = begun.started_from_bundle
    if now and then and now.sha256 == then.sha256:
        record = record.model_copy(update={"started_from_bundle": then})
    return record


def _check_sources(record: RunRecord, teachers: Sequence[Run], first: Run | None) -> None:
    recipe = record.recipe
    for source in filter(None, [*teachers, first]):
        _check_source(source, record)
    recipes = (recipe, *record.teachers)
    if teachers and any(each.task == "detection" and each.is_yolo for each in recipes):
        raise DataError("YOLOv5 takes no part in distillation")
    if first and first.record.recipe.architecture != recipe.architecture:
        raise DataError(f"{first.folder} has another backbone or head")
    if recipe.interpolation and not (first or record.started_from_bundle):
        raise DataError("interpolation leads back to the weights of --start-from, so it needs them")


def _check_source(source: Run, learner: RunRecord) -> None:
    """A run to learn from would pass on whatever it knows of the held-out patients."""
    record = source.record
    folder = source.folder
    if (record.data_digest, record.held_out_fold) != (learner.data_digest, learner.held_out_fold):
        raise DataError(f"{folder} must hold out the same fold of the same data")
    if learner.recipe.interface != record.recipe.interface:
        raise DataError(
            f"{folder} must share task, geometry, channels and intensity with the recipe"
        )
    if record.teachers or record.started_from or record.started_from_bundle:
        raise DataError(f"{folder} itself learned from another run, which a card could not state")
