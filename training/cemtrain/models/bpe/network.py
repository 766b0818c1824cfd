"""An ImageNet backbone, global average pooling and one linear layer over the four BPE grades."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.data.augmentation.acquisition import (
    reposition,
    vary_contrast,
    vary_detector,
    vary_dose,
)
from cemtrain.data.augmentation.artefacts import add_artefacts
from cemtrain.data.augmentation.enhancement import amplify, enhance
from cemtrain.data.augmentation.fields import chance
from cemtrain.data.augmentation.pasting import paste
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import Case
from cemtrain.models.backbones import create_features, feature_maps
from cemtrain.models.bpe import losses
from cemtrain.models.network import Network, as_served, normalise
from cemtrain.models.settings import BpeSettings


class BpeClassifier(Network):
    """`forward` gives the probability of each grade, and its activation map."""

    output_names = ("scores", "maps")

    def __init__(self, settings: BpeSettings) -> None:
        super().__init__()
        self.settings = settings
        backbone = create_features(settings, 1 if len(settings.channels) == 1 else 3, stages=1)
        self.backbone = backbone
        (width,) = backbone.feature_info.channels()
        self.linear = nn.Linear(width, len(BPE_LEVELS))

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and each grade's Grad-CAM before it is cut off at zero.

        After average pooling, the gradient of a logit is its row of weights over the cell count.
        The maps leave that count out, so that they keep their scale at every input size.
        """
        features = self.features(grey)
        maps = F.conv2d(features, self.linear.weight[:, :, None, None])
        return self.linear(features.mean((2, 3))).softmax(dim=1), maps

    def features(self, grey: Tensor) -> Tensor:
        """The backbone's last feature maps."""
        planes = grey[:, -1:].clamp(*self.settings.threshold)
        if grey.shape[1] == 2:  # LE and REC twice fill ImageNet's three colours
            planes = torch.cat([grey[:, :1], planes, planes], dim=1)
        return feature_maps(self.backbone, normalise(planes))[0]

    def sampling_weights(self, cases: Sequence[Case]) -> list[float]:
        counts = Counter(case.bpe_consensus for case in cases)
        return [
            counts[case.bpe_consensus] ** -self.settings.class_balance
            * (self.settings.malignant_weight if case.pathology == "malignant" else 1)
            if self.settings.learns_from(case)
            else 0
            for case in cases
        ]

    def may_paste(self, case: Case) -> bool:
        # Other outlines are often around stippled enhancement, which is BPE.
        return case.pathology == "malignant" or case.lesion_type is not None

    def augment(self, batch: Batch, donors: Batch) -> Batch:
        """For the steadiness loss, the undisturbed images follow the disturbed ones."""
        settings = self.settings.augmentation
        original = batch.grey
        batch = enhance(amplify(batch, settings.amplify), settings.enhancement, settings.gland)
        batch = reposition(batch, settings)
        grey = as_served(vary_detector(batch.grey, settings), original, self.settings)
        clean = batch._replace(grey=vary_contrast(grey, settings))

        disturbed = paste(clean, donors, chance(grey, settings.paste).flatten(), settings)
        disturbed = vary_dose(disturbed, settings)
        grey = add_artefacts(disturbed.grey, settings.artefacts)
        disturbed = disturbed._replace(grey=as_served(grey, clean.grey, self.settings))
        if self.settings.loss.steadiness:
            return Batch(*map(torch.cat, zip(disturbed, clean, strict=True)))
        return disturbed

    def loss(self, batch: Batch, teachers: Sequence[Network]) -> Tensor:
        logits = self.linear(self.features(batch.grey).mean((2, 3))).float()
        weights = self.settings.loss
        votes = batch.votes
        if teachers:
            with torch.no_grad():
                clean = batch.grey.chunk(2)[1] if weights.steadiness else batch.grey
                taught = torch.stack([teacher(clean)[0] for teacher in teachers]).mean(dim=0)
            votes = (votes + taught.repeat(len(votes) // len(taught), 1)) / 2
        terms = [getattr(weights, term.__name__) * term(logits, votes) for term in losses.TERMS]
        loss = torch.stack(terms).sum(dim=0).mean()
        if weights.steadiness:
            disturbed, clean = logits.softmax(dim=1).cumsum(dim=1).chunk(2)
            loss += weights.steadiness * (disturbed - clean).abs().sum(dim=1).mean()
        return loss
