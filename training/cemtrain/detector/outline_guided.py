"""An ImageNet backbone that paints the outlines; each painted cell proposes its lesion's box."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from cemtrain.batch import Batch
from cemtrain.detector.backbones import create_backbone
from cemtrain.detector.base import Detector
from cemtrain.detector.outline_losses import STRIDE, Prediction, box_loss, imitation_loss, map_loss
from cemtrain.network import Network, normalise
from cemtrain.recipe import DetectorRecipe

WIDTH = 96
FINE_WIDTH = 48
LABELS_BESIDE_TEACHERS = 0.4  # the weight that the labels keep in distillation


def _conv(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Module:
    return Conv2dNormActivation(
        inputs, outputs, kernel, dilation=dilation, activation_layer=nn.SiLU
    )


class OutlineGuidedDetector(Detector):
    output_names = ("boxes", "scores", "low_energy")

    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__(recipe)
        self.backbone, (fine, middle, coarse) = create_backbone(recipe)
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

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.backbone(normalise(grey))
        maps, boxes = self._decode(*features)
        cancer, lesion = maps.flatten(2).sigmoid().unbind(1)
        rows, columns = grey.shape[2:]
        scores = torch.stack([cancer, (lesion - cancer).clamp(min=0)], dim=2)
        low_energy = self.low_energy(_texture(features, grey))
        return boxes / boxes.new_tensor([columns, rows] * 2), scores, low_energy

    def texture(self, grey: Tensor) -> Tensor:
        """What the `low_energy` layer sees."""
        return _texture(self.backbone(normalise(grey)), grey)

    def predict(self, grey: Tensor) -> Prediction:
        return self._decode(*self.backbone(normalise(grey)))

    def _decode(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Prediction:
        context = coarse.mean((2, 3), keepdim=True).expand_as(coarse)
        coarse = self.from_coarse(torch.cat([coarse, context], dim=1))
        fused = self.fuse(self.from_middle(middle) + _doubled(coarse))
        maps = self.to_maps(self.from_fine(fine) + _doubled(self.to_fine(fused))).float()

        reach = 4 * STRIDE * _doubled(self.to_reach(fused)).float().clamp(max=4).exp()
        y, x = ((torch.arange(side, device=maps.device) + 0.5) * STRIDE for side in maps.shape[2:])
        left, top, right, bottom = reach.unbind(1)
        corners = x - left, y[:, None] - top, x + right, y[:, None] + bottom
        return Prediction(maps, torch.stack(corners, dim=3).flatten(1, 2))

    def loss(self, batch: Batch, teachers: Sequence[Network]) -> Tensor:
        own, kind = self.predict(batch.grey), self.recipe.box_loss
        loss = map_loss(own.maps, batch) + box_loss(own.boxes, batch, kind)
        if not teachers:
            return loss
        with torch.no_grad():
            opinions = [cast(OutlineGuidedDetector, each).predict(batch.grey) for each in teachers]
        taught = Prediction(
            *(torch.stack(part).mean(dim=0) for part in zip(*opinions, strict=True))
        )
        return LABELS_BESIDE_TEACHERS * loss + imitation_loss(own, taught, kind)


def _texture(features: Sequence[Tensor], grey: Tensor) -> Tensor:
    """The mean of the two finer feature maps over the breast."""
    means, inside = [], (grey[:, -1:] > 0).float()
    for plane in features[:2]:
        weights = F.avg_pool2d(inside, grey.shape[2] // plane.shape[2])
        means.append((plane * weights).sum((2, 3)) / weights.sum((2, 3)).clamp(min=1))
    return torch.cat(means, dim=1)


def _doubled(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2)
