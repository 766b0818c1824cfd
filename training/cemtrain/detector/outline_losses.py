"""Losses on an outline-guided detector's maps and boxes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from ultralytics.utils.metrics import bbox_iou

from cemtrain.batch import Batch
from cemtrain.samples import MAX_LESIONS

STRIDE = 8
PEAK_CELLS = 8  # an image is judged by this many of its strongest cells
FAINTEST_LOGIT = -7  # differences below it are not worth imitating


class Prediction(NamedTuple):
    maps: Tensor  # logits of cancer and of any lesion
    boxes: Tensor  # each cell's, in pixels


def map_loss(maps: Tensor, batch: Batch) -> Tensor:
    lesion = F.avg_pool2d(batch.outlined, STRIDE)
    target = torch.cat([lesion * (batch.kinds == 0)[:, None, None, None], lesion], dim=1)
    present = (target.sum((2, 3)) > 0).float()
    # Dice per image, so that a small lesion weighs as much as a large one.
    overlap = (maps.sigmoid() * target).sum((2, 3))
    dice = 1 - (2 * overlap + 1) / ((maps.sigmoid() + target).sum((2, 3)) + 1)
    cells = 10 * F.binary_cross_entropy_with_logits(maps, target) + 2 * (dice * present).mean()
    # A breast is scored by its strongest box, so train that directly.
    return cells + F.binary_cross_entropy_with_logits(_peak(maps)[:, 0], present[:, 0])


def box_loss(boxes: Tensor, batch: Batch, kind: str) -> Tensor:
    """Every cell that touches an outline answers for the whole lesion."""
    numbers = F.max_pool2d(batch.lesions.float(), STRIDE).flatten(1).long()
    truth = batch.boxes().gather(1, numbers[..., None].expand_as(boxes))
    truth = torch.where(numbers[..., None] > 0, truth, boxes.detach())
    cells = boxes.new_zeros(len(boxes), MAX_LESIONS + 1)
    cells.scatter_add_(1, numbers, torch.ones_like(boxes[..., 0]))
    return _misfit(boxes, truth, (numbers > 0) / cells.gather(1, numbers), kind)


def imitation_loss(own: Prediction, taught: Prediction, kind: str) -> Tensor:
    faint = own.maps.clamp(min=FAINTEST_LOGIT), taught.maps.clamp(min=FAINTEST_LOGIT)
    maps = 30 * F.binary_cross_entropy_with_logits(own.maps, taught.maps.sigmoid())
    maps += F.smooth_l1_loss(*faint) + 0.5 * F.smooth_l1_loss(_peak(own.maps), _peak(taught.maps))
    likely = taught.maps[:, 1].flatten(1).sigmoid()
    weights = likely / likely.sum(dim=1, keepdim=True).clamp(min=10)
    return maps + _misfit(own.boxes, taught.boxes, weights, kind)


def _misfit(boxes: Tensor, truth: Tensor, weights: Tensor, kind: str) -> Tensor:
    overlap = bbox_iou(boxes, truth, xywh=False, DIoU=kind == "diou", CIoU=kind == "ciou")
    return ((1 - overlap[..., 0]) * weights).sum() / weights.sum().clamp(min=1)


def _peak(maps: Tensor) -> Tensor:
    return maps.flatten(2).topk(PEAK_CELLS, dim=2).values.mean(dim=2)
