"""What the training loop and the exporter need from a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cemnode.imaging.breast import BASELINE_GREY
from cemtrain.batch import Batch
from cemtrain.dataset import Case
from cemtrain.errors import DataError
from cemtrain.recipe import BaseRecipe

GREY_SPREAD = 32  # brings typical enhancement to the spread of an ImageNet picture


class Network(nn.Module, ABC):
    """`forward` takes grey levels (batch, channel, row, column) and gives a bundle's outputs."""

    backbone: nn.Module
    output_names: tuple[str, ...]
    replayable = True  # `loss` never reads a value back, so a CUDA graph can hold it

    @abstractmethod
    def sampling_weights(self, cases: Sequence[Case]) -> list[float]:
        """How often to draw each case; 0 for one whose labels do not serve."""

    def may_paste(self, case: Case) -> bool:
        """Whether this case's lesions may be given to other breasts."""
        return True

    @abstractmethod
    def augment(self, batch: Batch, donors: Batch) -> Batch:
        """`donors` holds as many images as `batch`, each with a lesion to paste."""

    @abstractmethod
    def loss(self, batch: Batch, teachers: Sequence["Network"]) -> Tensor: ...


def imagenet_weights(recipe: BaseRecipe) -> dict[str, Any]:
    """Arguments for `timm.create_model`."""
    if not (recipe.pretrained and recipe.weights):
        return {"pretrained": recipe.pretrained}
    given = Path(recipe.weights).expanduser()
    places = given, given / "model.safetensors", given / recipe.backbone / "model.safetensors"
    if not (file := next(filter(Path.is_file, places), None)):
        raise DataError(f"no weights at {' or '.join(map(str, places))}")
    return {"pretrained": True, "pretrained_cfg_overlay": {"file": str(file)}}


def normalise(grey: Tensor) -> Tensor:
    return (grey - BASELINE_GREY) / GREY_SPREAD
