"""An ImageNet backbone under Ultralytics' YOLO head, with the outlines as extra supervision."""

from collections.abc import Sequence

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from ultralytics.nn.modules import Conv, Detect

from cemtrain.detector.yolo import CLASSES, HeadOutput, YoloDetector, decode
from cemtrain.network import imagenet_weights, normalise
from cemtrain.recipe import DetectorRecipe
from cemtrain.samples import Sample

STRIDE = 16
WIDTH = 96
DENSE_WIDTH = 32


class OutlineGuidedDetector(YoloDetector):
    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__(recipe)
        backbone = timm.create_model(
            recipe.backbone,
            **imagenet_weights(recipe),
            features_only=True,
            out_indices=(-3, -2, -1),  # strides 8, 16 and 32
            drop_path_rate=recipe.drop_path,
        )
        self.backbone = backbone
        fine, middle, coarse = backbone.feature_info.channels()  # type: ignore[union-attr,operator]
        self.from_fine = Conv(fine, DENSE_WIDTH)
        self.from_middle = Conv(middle + DENSE_WIDTH, WIDTH)
        self.from_coarse = Conv(coarse, WIDTH)
        self.fuse = Conv(WIDTH, WIDTH, 3)
        self.to_fine = Conv(WIDTH, DENSE_WIDTH)
        # Two maps: cancer, and a lesion of any kind.
        dense_out = nn.Conv2d(DENSE_WIDTH, 2, 1)
        nn.init.constant_(dense_out.bias, -4)  # type: ignore[arg-type]
        self.dense = nn.Sequential(Conv(DENSE_WIDTH, DENSE_WIDTH, 3), dense_out)
        # One level is enough: its 16 distance bins span the picture.
        self.head = Detect(nc=len(CLASSES), ch=(WIDTH,))
        self.head.stride = torch.tensor([float(STRIDE)])
        self.head.bias_init()

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        raw, dense = self._predict(grey)
        logits = torch.cat([_cancer_logits(raw, dense)[:, None], raw["scores"][:, 1:]], dim=1)
        return decode(self.head, raw, logits, grey)

    def loss(self, samples: Sequence[Sample]) -> Tensor:
        grey = self.batch(samples)
        raw, dense = self._predict(grey)
        yolo = self.head_loss(self.head, raw, samples, box=1.5, cls=0.25, dfl=0.3)

        malignant = grey.new_tensor([sample.case.pathology == "malignant" for sample in samples])
        outlined = grey.new_tensor(np.stack([sample.lesions > 0 for sample in samples]))
        lesion = F.avg_pool2d(outlined[:, None], STRIDE // 2)
        target = torch.cat([lesion * malignant[:, None, None, None], lesion], dim=1)
        overlap = (dense.sigmoid() * target).sum((2, 3))
        # Dice per image, so that a small lesion weighs as much as a large one.
        dice = 1 - (2 * overlap + 1) / ((dense.sigmoid() + target).sum((2, 3)) + 1)
        dense_loss = 5 * F.binary_cross_entropy_with_logits(dense, target)
        dense_loss += (dice * (target.sum((2, 3)) > 0)).mean()

        # A breast is scored by its strongest box, so train that directly.
        strongest = _cancer_logits(raw, dense).topk(3, dim=1).values.mean(dim=1)
        image_loss = F.binary_cross_entropy_with_logits(strongest, 0.02 + 0.96 * malignant)
        return yolo + 2 * dense_loss + image_loss

    def _predict(self, grey: Tensor) -> tuple[HeadOutput, Tensor]:
        fine, middle, coarse = self.backbone(normalise(grey))
        fine = self.from_fine(fine)
        middle = self.from_middle(torch.cat([middle, F.max_pool2d(fine, 2)], dim=1))
        fused = self.fuse(middle + F.interpolate(self.from_coarse(coarse), scale_factor=2))
        dense = self.dense(fine + F.interpolate(self.to_fine(fused), scale_factor=2))
        return self.head.forward_head([fused], **self.head.one2many), dense


def _cancer_logits(raw: HeadOutput, dense: Tensor) -> Tensor:
    """Per anchor, the mean opinion of the box head and the dense map."""
    return (raw["scores"][:, 0] + F.max_pool2d(dense[:, :1], 2).flatten(1)) / 2
