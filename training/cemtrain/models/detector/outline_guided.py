"""An ImageNet backbone that paints the outlines; each painted cell proposes its lesion's box."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from cemtrain.data.batch import Batch
from cemtrain.data.dataset import Descriptor
from cemtrain.models.detector import losses
from cemtrain.models.detector.backbones import create_backbone, pyramid_of
from cemtrain.models.detector.base import Detector
from cemtrain.models.detector.losses import STRIDE, Prediction
from cemtrain.models.network import Network, normalise
from cemtrain.models.settings import DetectorSettings

WIDTH = 96
FINE_WIDTH = 48
LABELS_BESIDE_TEACHERS = 0.4  # the weight that the labels keep in distillation


def _conv(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Module:
    return Conv2dNormActivation(
        inputs, outputs, kernel, dilation=dilation, activation_layer=nn.SiLU
    )


class OutlineGuidedDetector(Detector):
    """`forward` also gives the low-energy logit, the outline map and any descriptors."""

    output_names: tuple[str, ...] = ("boxes", "scores", "low_energy", "maps")

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self.backbone, (fine, middle, coarse) = create_backbone(settings)
        self.from_fine = _conv(fine, FINE_WIDTH)
        self.from_middle = _conv(middle, WIDTH)
        # The mean over the breast tells a lesion from enhancement that is everywhere.
        self.from_coarse = nn.Sequential(_conv(2 * coarse, WIDTH), _conv(WIDTH, WIDTH, 3))
        self.fuse = _conv(WIDTH, WIDTH, 3)
        self.to_fine = _conv(WIDTH, FINE_WIDTH)
        self.to_maps = nn.Sequential(_conv(FINE_WIDTH, FINE_WIDTH, 3), nn.Conv2d(FINE_WIDTH, 2, 1))
        nn.init.constant_(cast(Tensor, self.to_maps[-1].bias), -4)
        self.to_reach = nn.Sequential(_conv(WIDTH, FINE_WIDTH, 3, 2), nn.Conv2d(FINE_WIDTH, 4, 1))
        # Fitted after training, so that LE images never shape the features.
        self.low_energy = nn.Linear(fine + middle, 1).requires_grad_(False)
        for parameter in self.low_energy.parameters():
            nn.init.zeros_(parameter)
        self.to_descriptors = None
        if settings.loss.descriptors:
            self.to_descriptors = nn.Conv2d(WIDTH, len(Descriptor), 1)
            self.output_names += ("descriptors",)

    def forward(self, grey: Tensor) -> tuple[Tensor, ...]:
        features = pyramid_of(self.backbone, normalise(grey))
        maps, boxes, descriptors = self._decode(*features)
        cancer, lesion = maps.flatten(2).sigmoid().unbind(1)
        rows, columns = grey.shape[2:]
        scores = torch.stack([cancer, (lesion - cancer).clamp(min=0)], dim=2)
        low_energy = self.low_energy(_texture(features, grey))
        boxes = boxes / boxes.new_tensor([columns, rows] * 2)
        outputs = boxes, scores, low_energy, maps[:, :1].sigmoid()
        if descriptors is None:
            return outputs
        return *outputs, descriptors.flatten(2).transpose(1, 2).sigmoid()

    @property
    def tells_low_energy(self) -> bool:
        """Whether the `low_energy` layer has been fitted, in this training or an earlier one."""
        return bool(self.low_energy.weight.any())

    def texture(self, grey: Tensor) -> Tensor:
        """The features that the `low_energy` layer takes."""
        return _texture(pyramid_of(self.backbone, normalise(grey)), grey)

    def predict(self, grey: Tensor) -> Prediction:
        """The logits and pixel boxes that the losses take."""
        return self._decode(*pyramid_of(self.backbone, normalise(grey)))

    def _decode(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Prediction:
        context = coarse.mean((2, 3), keepdim=True).expand_as(coarse)
        coarse = self.from_coarse(torch.cat([coarse, context], dim=1))
        fused = self.fuse(self.from_middle(middle) + _doubled(coarse))
        maps = self.to_maps(self.from_fine(fine) + _doubled(self.to_fine(fused))).float()

        reach = 4 * STRIDE * _doubled(self.to_reach(fused)).float().clamp(max=4).exp()
        y, x = ((torch.arange(side, device=maps.device) + 0.5) * STRIDE for side in maps.shape[2:])
        left, top, right, bottom = reach.unbind(1)
        corners = x - left, y[:, None] - top, x + right, y[:, None] + bottom
        descriptors = _doubled(self.to_descriptors(fused)).float() if self.to_descriptors else None
        return Prediction(maps, torch.stack(corners, dim=3).flatten(1, 2), descriptors)

    def loss(self, batch: Batch, teachers: Sequence[Network]) -> Tensor:
        own = self.predict(batch.grey)
        weights = self.settings.loss
        loss = losses.map_loss(own.maps, batch, per_lesion=weights.per_lesion > 0)
        loss += losses.box_loss(own.boxes, batch, self.settings.box_loss)
        if weights.per_lesion:
            loss += weights.per_lesion * losses.lesion_loss(own.maps, batch)
        if weights.breast:
            loss += weights.breast * losses.breast_loss(own.maps, batch)
        if own.descriptors is not None:
            loss += weights.descriptors * losses.descriptor_loss(own.descriptors, batch)
        if not teachers:
            return loss
        with torch.no_grad():
            opinions = [cast(OutlineGuidedDetector, each).predict(batch.grey) for each in teachers]
        taught = Prediction(
            torch.stack([opinion.maps for opinion in opinions]).mean(dim=0),
            torch.stack([opinion.boxes for opinion in opinions]).mean(dim=0),
        )
        distance = losses.distillation_loss(own, taught, self.settings.box_loss)
        return LABELS_BESIDE_TEACHERS * loss + distance


def _texture(features: Sequence[Tensor], grey: Tensor) -> Tensor:
    """The mean of the two finer feature maps over the breast."""
    means = []
    inside = (grey[:, -1:] > 0).float()
    for plane in features[:2]:
        weights = F.avg_pool2d(inside, grey.shape[2] // plane.shape[2])
        means.append((plane * weights).sum((2, 3)) / weights.sum((2, 3)).clamp(min=1))
    return torch.cat(means, dim=1)


def _doubled(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2)
