"""An ImageNet backbone under Ultralytics' YOLO head, with the outlines as extra supervision."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from ultralytics.nn.modules import Conv, Detect
from ultralytics.utils.loss import v8DetectionLoss

from cemtrain.dataset import Case
from cemtrain.network import Network, normalise
from cemtrain.recipe import DetectorRecipe
from cemtrain.samples import Sample

CLASSES = ("malignant", "biopsied_benign", "non_biopsied")
STRIDE = 16
WIDTH = 96
DENSE_WIDTH = 32


class Detector(Network):
    output_names = ("boxes", "scores")

    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__()
        backbone = timm.create_model(
            recipe.backbone,
            pretrained=recipe.pretrained,
            in_chans=1,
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
        self.head.xyxy = True
        self.head.bias_init()

    def learns_from(self, case: Case) -> bool:
        # A lesion without an outline would be taught as background.
        return case.pathology == "normal" or bool(case.outlines)

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (x0, y0, x1, y1 from 0 to 1) and class scores for every anchor, before NMS."""
        raw, dense = self._predict(grey)
        rows, columns = grey.shape[2:]
        boxes = self.head._get_decode_boxes(raw).transpose(1, 2)
        logits = torch.cat([_cancer_logits(raw, dense)[:, None], raw["scores"][:, 1:]], dim=1)
        scale = boxes.new_tensor([columns, rows, columns, rows])
        return boxes / scale, logits.transpose(1, 2).sigmoid()

    def loss(self, samples: Sequence[Sample]) -> Tensor:
        grey = self.batch(samples)
        raw, dense = self._predict(grey)
        yolo = v8DetectionLoss(self._as_yolo_model())(raw, _box_targets(samples, grey.device))[0]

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
        return yolo.sum() / len(samples) + 2 * dense_loss + image_loss

    def _predict(self, grey: Tensor) -> tuple[dict[str, Any], Tensor]:
        fine, middle, coarse = self.backbone(normalise(grey))
        fine = self.from_fine(fine)
        middle = self.from_middle(torch.cat([middle, F.max_pool2d(fine, 2)], dim=1))
        fused = self.fuse(middle + F.interpolate(self.from_coarse(coarse), scale_factor=2))
        dense = self.dense(fine + F.interpolate(self.to_fine(fused), scale_factor=2))
        return self.head.forward_head([fused], **self.head.one2many), dense

    def _as_yolo_model(self) -> Any:
        gains = SimpleNamespace(box=1.5, cls=0.25, dfl=0.3)
        return SimpleNamespace(parameters=self.parameters, model=[self.head], args=gains)


def _cancer_logits(raw: dict[str, Any], dense: Tensor) -> Tensor:
    """Per anchor, the mean opinion of the box head and the dense map."""
    return (raw["scores"][:, 0] + F.max_pool2d(dense[:, :1], 2).flatten(1)) / 2


def _box_targets(samples: Sequence[Sample], device: torch.device) -> dict[str, Tensor]:
    rows = []
    for index, sample in enumerate(samples):
        case, (height, width) = sample.case, sample.lesions.shape
        label = 0 if case.pathology == "malignant" else 1 if case.biopsied else 2
        for number in range(1, int(sample.lesions.max()) + 1):
            x, y, w, h = cv2.boundingRect((sample.lesions == number).view(np.uint8))
            if w:
                centre = (x + w / 2) / width, (y + h / 2) / height
                rows.append([index, label, *centre, w / width, h / height])
    table = torch.tensor(rows, dtype=torch.float32, device=device).reshape(-1, 6)
    return {"batch_idx": table[:, 0], "cls": table[:, 1], "bboxes": table[:, 2:]}
