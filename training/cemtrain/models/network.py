"""What the training loop and the exporter need from a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from cemnode.analysis.runtime import OnnxModel
from cemnode.imaging.breast import BASELINE_GREY
from cemnode.imaging.frame import Picture
from cemnode.imaging.intensity import Intensity
from cemtrain.data.augmentation.acquisition import restore_texture, textures
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import Case
from cemtrain.models.settings import NetworkSettings

GREY_SPREAD = 32  # brings typical enhancement to the spread of an ImageNet picture
SCORE_TOLERANCE = 0.01  # between a network and its ONNX weights


class Network(nn.Module, ABC):
    """`forward` takes grey levels (batch, channel, row, column) and gives a bundle's outputs."""

    backbone: nn.Module
    output_names: tuple[str, ...]
    views_per_draw = 1  # if 2, images 2n and 2n + 1 of every batch show the same breast

    @abstractmethod
    def sampling_weights(self, cases: Sequence[Case]) -> list[float]:
        """How often to draw each case; 0 for one whose labels do not serve."""

    def may_paste(self, case: Case) -> bool:
        """Whether this case's lesions may be given to other breasts."""
        return True

    @abstractmethod
    def augment(self, batch: Batch, donors: Batch) -> Batch:
        """The batch to learn from. `donors` holds as many images, each with a lesion to paste."""

    @abstractmethod
    def loss(self, batch: Batch, teachers: Sequence["Network"]) -> Tensor:
        """The mean loss of an augmented batch. The teachers' mean opinion is learned as well."""


def as_served(changed: Tensor, original: Tensor, settings: NetworkSettings) -> Tensor:
    """Changed pictures with the contrast that the node would give them.

    When it scales by texture, whatever adds texture lowers the contrast of everything else.
    """
    if settings.intensity is Intensity.WINDOW:
        return changed
    return restore_texture(changed, textures(original))


def normalise(grey: Tensor) -> Tensor:
    """Grey levels on the scale that ImageNet backbones expect."""
    return (grey - BASELINE_GREY) / GREY_SPREAD


@torch.no_grad()
def score_gap(network: Network, served: OnnxModel, examples: Sequence[Picture]) -> float:
    """The largest difference between the scores of a network and of ONNX weights."""
    gaps = []
    for grey in (example.astype(np.float32) for example in examples):
        own = network(torch.from_numpy(grey)[None])[network.output_names.index("scores")][0]
        gaps.append(np.abs(served.run(grey)["scores"] - own.numpy()).max())
    return float(np.max(gaps))
