"""Quick figures on the held-out fold after each epoch. Nothing is chosen by them."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou

from cemnode.evaluation import agreement, roc
from cemtrain.data.batch import Batch
from cemtrain.data.samples import MIN_IOU, Sample
from cemtrain.engine.hardware import mixed_precision
from cemtrain.engine.recipe import Recipe
from cemtrain.models.bpe.losses import consensus
from cemtrain.models.network import Network


@torch.no_grad()
def validate(network: Network, samples: Sequence[Sample], recipe: Recipe) -> dict[str, float]:
    """The figures of one plain pass, by their names in `curves.csv`, that the labels allow."""
    if not samples:
        return {}
    device = next(network.parameters()).device
    everything = Batch.of(samples, device)
    rows = []
    for indices in torch.arange(len(samples), device=device).split(recipe.batch_size):
        batch = everything.take(indices)
        with mixed_precision(device):
            outputs = dict(zip(network.output_names, network(batch.grey), strict=True))
        is_detector = recipe.task == "detection"
        rows.append(_strongest(outputs, batch) if is_detector else outputs["scores"].float())
    if recipe.task == "detection":
        return _detection_figures(torch.cat(rows).cpu(), samples)
    return _bpe_figures(torch.cat(rows).cpu(), everything.votes.cpu())


def _strongest(outputs: dict[str, Tensor], batch: Batch) -> Tensor:
    """For each image, its highest cancer score, and that box's best overlap with a lesion."""
    scores, places = outputs["scores"][..., 0].float().max(dim=1)
    rows, columns = batch.grey.shape[2:]
    boxes = outputs["boxes"][torch.arange(len(places)), places].float()
    boxes *= boxes.new_tensor([columns, rows] * 2)
    overlaps = [
        box_iou(box[None], lesions[1:]).nan_to_num().max()
        for box, lesions in zip(boxes, batch.boxes(), strict=True)
    ]
    return torch.stack([scores, torch.stack(overlaps)], dim=1)


def _detection_figures(strongest: Tensor, samples: Sequence[Sample]) -> dict[str, float]:
    scores, overlaps = strongest.nan_to_num().unbind(dim=1)
    malignant = torch.tensor([sample.case.pathology == "malignant" for sample in samples])
    outlined = torch.tensor([bool(sample.lesions.any()) for sample in samples])
    breasts = defaultdict(list)
    for index, sample in enumerate(samples):
        breasts[sample.case.breast].append(index)
    truth = [bool(malignant[views].any()) for views in breasts.values()]
    highest = [float(scores[views].max()) for views in breasts.values()]
    figures = {
        "validation_loss": float(F.binary_cross_entropy(scores, malignant.float())),
        "breast_auroc": roc.auroc(np.array(truth), np.array(highest)),
        "strongest_box_hits": float((overlaps[malignant & outlined] >= MIN_IOU).float().mean()),
    }
    return {name: value for name, value in figures.items() if not math.isnan(value)}


def _bpe_figures(scores: Tensor, votes: Tensor) -> dict[str, float]:
    truth = consensus(votes)
    counts = agreement.count_grades(truth.numpy(), scores.argmax(dim=1).numpy())
    return {
        "validation_loss": float(F.nll_loss(scores.clamp(min=1e-6).log(), truth)),
        "accuracy": float(counts.trace() / counts.sum()),
        "balanced_accuracy": float(agreement.balanced_accuracy(counts)),
    }
