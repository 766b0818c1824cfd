"""Losses on an outline-guided detector's maps, boxes and descriptors."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from ultralytics.utils.metrics import bbox_iou

from cemtrain.data.batch import Batch
from cemtrain.data.samples import MAX_LESIONS

STRIDE = 8
PEAK_CELLS = 8  # an image is judged by this many of its strongest cells
FALSE_MARK_CELLS = 3  # and what lies outside its cancers, by this many
FAINTEST_LOGIT = -7  # differences below it are not worth distilling


class Prediction(NamedTuple):
    """What the network says at each cell of its grid."""

    maps: Tensor  # logits of cancer and of any lesion
    boxes: Tensor  # in pixels
    descriptors: Tensor | None = None  # logits, by `Descriptor`


def map_loss(maps: Tensor, batch: Batch, per_lesion: bool) -> Tensor:
    """Cross-entropy and Dice of both maps, and the cross-entropy of the cancer map's peak.

    Dice is per image. With `per_lesion`, an image's small lesions weigh more in it.
    A map whose truth nobody outlined is left out.
    """
    lesion = F.avg_pool2d(batch.outlined, STRIDE)
    target = torch.cat([lesion * batch.is_malignant[:, None, None, None], lesion], dim=1)
    known = torch.stack([batch.located | ~batch.is_malignant, batch.located], dim=1)
    present = (target.sum((2, 3)) > 0).float()
    cells = F.binary_cross_entropy_with_logits(maps, target, reduction="none").mean((2, 3))
    weights = _balancing_weights(batch).view_as(lesion) if per_lesion else 1
    overlap = (weights * maps.sigmoid() * target).sum((2, 3))
    dice = 1 - (2 * overlap + 1) / ((weights * (maps.sigmoid() + target)).sum((2, 3)) + 1)
    # A breast is scored by its strongest box, so train that directly.
    peak = F.binary_cross_entropy_with_logits(_peak(maps)[:, 0], present[:, 0], reduction="none")
    return ((10 * cells + 2 * dice * present) * known).mean() + (peak * known[:, 0]).mean()


def lesion_loss(maps: Tensor, batch: Batch) -> Tensor:
    """As in FROC: every cancer should score high, and the rest of every image low."""
    logits = maps[:, 0].flatten(1)
    cancers = _cells_by_lesion(batch) & batch.is_malignant[:, None, None]
    sizes = cancers.sum(dim=2)
    # The mean of a lesion's odds is led by its strongest cells, and still trains the others.
    scores = logits[:, None].masked_fill(~cancers, -1e4).logsumexp(2) - sizes.clamp(min=1).log()
    missed = (F.softplus(-scores) * (sizes > 0)).sum() / (sizes > 0).sum().clamp(min=1)
    near = F.max_pool2d(cancers.any(dim=1).view_as(maps[:, :1]).float(), 5, 1, 2).flatten(1) > 0
    strongest = logits.masked_fill(near, -1e4).topk(FALSE_MARK_CELLS, dim=1).values
    known = batch.located | ~batch.is_malignant
    return missed + (F.softplus(strongest).mean(dim=1) * known).mean()


def breast_loss(maps: Tensor, batch: Batch) -> Tensor:
    """The mean peak of each pair of views against the breast's pathology. It needs no outline."""
    has_cancer = batch.is_malignant & (batch.has_outline | ~batch.located)
    truth = has_cancer.view(-1, 2).any(dim=1).float()
    return F.binary_cross_entropy_with_logits(_peak(maps)[:, 0].view(-1, 2).mean(dim=1), truth)


def descriptor_loss(descriptors: Tensor, batch: Batch) -> Tensor:
    """The mean logits over each image's first lesion, against what the radiologists stated."""
    inside = F.avg_pool2d((batch.lesions == 1).float(), STRIDE)
    area = inside.sum((2, 3))
    logits = (descriptors * inside).sum((2, 3)) / area.clamp(min=1e-6)
    stated = batch.descriptors.isfinite() & (area > 0)
    losses = F.binary_cross_entropy_with_logits(
        logits, batch.descriptors.nan_to_num(), reduction="none"
    )
    return (losses * stated).sum() / stated.sum().clamp(min=1)


def box_loss(boxes: Tensor, batch: Batch, kind: str) -> Tensor:
    """Every cell that touches an outline answers for the whole lesion."""
    numbers = _lesion_numbers(batch)
    truth = batch.boxes().gather(1, numbers[..., None].expand_as(boxes))
    truth = torch.where(numbers[..., None] > 0, truth, boxes.detach())
    return _iou_loss(boxes, truth, (numbers > 0) / _lesion_sizes(numbers), kind)


def distillation_loss(own: Prediction, taught: Prediction, kind: str) -> Tensor:
    """The distance from the teachers' maps, and from their boxes where they see a lesion."""
    faint = own.maps.clamp(min=FAINTEST_LOGIT), taught.maps.clamp(min=FAINTEST_LOGIT)
    maps = 30 * F.binary_cross_entropy_with_logits(own.maps, taught.maps.sigmoid())
    maps += F.smooth_l1_loss(*faint) + 0.5 * F.smooth_l1_loss(_peak(own.maps), _peak(taught.maps))
    likely = taught.maps[:, 1].flatten(1).sigmoid()
    weights = likely / likely.sum(dim=1, keepdim=True).clamp(min=10)
    return maps + _iou_loss(own.boxes, taught.boxes, weights, kind)


def _lesion_numbers(batch: Batch) -> Tensor:
    """The lesion that each cell touches, or 0."""
    return F.max_pool2d(batch.lesions.float(), STRIDE).flatten(1).long()


def _lesion_sizes(numbers: Tensor) -> Tensor:
    """For each cell, how many cells share its number."""
    sizes = numbers.new_zeros(len(numbers), MAX_LESIONS + 1)
    return sizes.scatter_add_(1, numbers, torch.ones_like(numbers)).gather(1, numbers)


def _cells_by_lesion(batch: Batch) -> Tensor:
    """By image, lesion and cell: whether the cell touches the lesion."""
    return F.one_hot(_lesion_numbers(batch), MAX_LESIONS + 1)[..., 1:].transpose(1, 2) > 0


def _balancing_weights(batch: Batch) -> Tensor:
    """1 for the background and an image's largest lesion, and up to 5 for its smaller ones."""
    numbers = _lesion_numbers(batch)
    sizes = _lesion_sizes(numbers)
    largest = (sizes * (numbers > 0)).amax(dim=1, keepdim=True)
    return torch.where(numbers > 0, (largest / sizes).sqrt().clamp(max=5), 1)


def _iou_loss(boxes: Tensor, truth: Tensor, weights: Tensor, kind: str) -> Tensor:
    overlap = bbox_iou(boxes, truth, xywh=False, DIoU=kind == "diou", CIoU=kind == "ciou")
    return ((1 - overlap[..., 0]) * weights).sum() / weights.sum().clamp(min=1)


def _peak(maps: Tensor) -> Tensor:
    return maps.flatten(2).topk(PEAK_CELLS, dim=2).values.mean(dim=2)
