"""What the detectors share: Ultralytics' anchor-free head, its loss and its targets."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from ultralytics.nn.modules import Detect
from ultralytics.utils.loss import BboxLoss, v8DetectionLoss
from ultralytics.utils.metrics import bbox_iou

from cemtrain.dataset import Case
from cemtrain.network import Network
from cemtrain.recipe import DetectorRecipe
from cemtrain.samples import Sample

CLASSES = ("malignant", "biopsied_benign", "non_biopsied")

HeadOutput = dict[str, Any]


class YoloDetector(Network):
    """`forward` gives boxes (x0, y0, x1, y1 from 0 to 1) and class scores, before NMS."""

    output_names = ("boxes", "scores")

    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__()
        self.box_loss = recipe.box_loss

    def learns_from(self, case: Case) -> bool:
        # A lesion without an outline would be taught as background.
        return case.pathology == "normal" or bool(case.outlines)

    def head_loss(
        self, head: Detect, raw: HeadOutput, samples: Sequence[Sample], **gains: float
    ) -> Tensor:
        model: Any = SimpleNamespace(
            parameters=head.parameters, model=[head], args=SimpleNamespace(**gains)
        )
        criterion = v8DetectionLoss(model)
        if self.box_loss == "diou":
            criterion.bbox_loss = DistanceIouLoss(head.reg_max)
        return criterion(raw, _box_targets(samples, criterion.device))[0].sum() / len(samples)


class DistanceIouLoss(BboxLoss):
    """Ultralytics has CIoU built in, with no setting. This keeps its distribution term only."""

    def forward(
        self,
        distances: Tensor,
        boxes: Tensor,
        anchors: Tensor,
        targets: Tensor,
        scores: Tensor,
        score_sum: Tensor,
        assigned: Tensor,
        *rest: Tensor,
    ) -> tuple[Tensor, Tensor]:
        arguments = distances, boxes, anchors, targets, scores, score_sum, assigned
        distribution_loss = super().forward(*arguments, *rest)[1]
        diou = bbox_iou(boxes[assigned], targets[assigned], xywh=False, DIoU=True)
        weights = scores[assigned].sum(-1, keepdim=True)
        return ((1 - diou) * weights).sum() / score_sum, distribution_loss


def decode(head: Detect, raw: HeadOutput, logits: Tensor, grey: Tensor) -> tuple[Tensor, Tensor]:
    head.xyxy = True
    boxes, (rows, columns) = head._get_decode_boxes(raw).transpose(1, 2), grey.shape[2:]
    return boxes / boxes.new_tensor([columns, rows] * 2), logits.transpose(1, 2).sigmoid()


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
