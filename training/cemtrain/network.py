"""What the training loop and the exporter need from a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cemnode.imaging.breast import BASELINE_GREY
from cemtrain.dataset import Case
from cemtrain.recipe import BaseRecipe
from cemtrain.samples import Sample

GREY_SPREAD = 32  # brings typical enhancement to the spread of an ImageNet picture


class Network(nn.Module, ABC):
    """`forward` takes grey levels (batch, channel, row, column) and gives a bundle's outputs."""

    backbone: nn.Module
    output_names: tuple[str, ...]

    @abstractmethod
    def learns_from(self, case: Case) -> bool: ...

    @abstractmethod
    def loss(self, samples: Sequence[Sample]) -> Tensor: ...

    def sampling_weights(self, cases: Sequence[Case]) -> list[float] | None:
        """How often to draw each case; None shows each once an epoch."""
        return None

    def batch(self, samples: Sequence[Sample]) -> Tensor:
        pixels = torch.from_numpy(np.stack([sample.pixels for sample in samples]))
        return pixels.to(next(self.parameters()).device, torch.float32)


def imagenet_weights(recipe: BaseRecipe) -> dict[str, Any]:
    """Arguments for `timm.create_model`."""
    overlay = {"file": recipe.weights} if recipe.weights else None
    return {
        "pretrained": recipe.pretrained,
        "pretrained_cfg_overlay": overlay,
        "in_chans": len(recipe.channels),
    }


def normalise(grey: Tensor) -> Tensor:
    return (grey - BASELINE_GREY) / GREY_SPREAD
