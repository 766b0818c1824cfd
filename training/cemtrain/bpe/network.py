"""An ImageNet backbone, global average pooling and one linear layer over the four BPE grades."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import timm
from torch import Tensor, nn
from torch.nn import functional as F

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.dataset import Case
from cemtrain.network import Network, imagenet_weights, normalise
from cemtrain.recipe import BpeRecipe
from cemtrain.samples import Sample


class BpeClassifier(Network):
    output_names = ("scores", "maps")

    def __init__(self, recipe: BpeRecipe) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            recipe.backbone, num_classes=0, global_pool="", **imagenet_weights(recipe)
        )
        # Pooling and a linear layer commute. Applied first, the layer gives the activation maps.
        self.linear = nn.Conv2d(self.backbone.num_features, len(BPE_LEVELS), 1)  # type: ignore[arg-type]

    def learns_from(self, case: Case) -> bool:
        return bool(case.bpe_readings)

    def sampling_weights(self, cases: Sequence[Case]) -> list[float]:
        # Even weights would repeat the few marked images until they were known by heart.
        counts = Counter(case.bpe_consensus for case in cases)
        return [counts[case.bpe_consensus] ** -0.4 for case in cases]

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        maps = self._maps(grey)
        return maps.mean((2, 3)).softmax(dim=1), maps

    def loss(self, samples: Sequence[Sample]) -> Tensor:
        logits = self._maps(self.batch(samples)).mean((2, 3))
        votes = [np.bincount(s.case.bpe_readings, minlength=len(BPE_LEVELS)) for s in samples]
        target = F.normalize(logits.new_tensor(np.stack(votes)), p=1)
        # Grades are ordered: the second term grows with the distance from the readings.
        distance = (logits.softmax(dim=1) - target).cumsum(dim=1).square().sum(dim=1)
        return F.cross_entropy(logits, target) + distance.mean()

    def _maps(self, grey: Tensor) -> Tensor:
        return self.linear(self.backbone(normalise(grey)))
