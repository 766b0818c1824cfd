"""Teach a trained detector to tell a low-energy image that was tagged as recombined."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from cemtrain.augmentation.acquisition import reposition, rewindow
from cemtrain.batch import Batch
from cemtrain.dataset import Dataset
from cemtrain.detector.outline_guided import OutlineGuidedDetector
from cemtrain.errors import DataError
from cemtrain.samples import Sample, prepare


@torch.no_grad()
def fit(detector: OutlineGuidedDetector, dataset: Dataset, recombined: Sequence[Sample]) -> None:
    """Without LE pictures the layer stays at zero, and never refuses an image."""
    recipe, mistagged = detector.recipe, []
    for case in (sample.case for sample in recombined if sample.case.low_energy):
        with suppress(DataError):  # the node's other checks already refuse it
            mistagged.append(prepare(dataset, case.mistagged(), recipe))
    if not mistagged:
        return
    samples, device = [*recombined, *mistagged], detector.low_energy.weight.device
    everything, rows = Batch.of(samples, device), []
    for indices in torch.arange(len(samples), device=device).split(recipe.batch_size):
        batch = everything.take(indices)
        varied = rewindow(reposition(batch, recipe.augmentation).grey, recipe.augmentation)
        rows.append(torch.stack([detector.texture(batch.grey), detector.texture(varied)], dim=1))
    textures = torch.cat(rows).flatten(0, 1).cpu().numpy()

    is_low = np.arange(len(samples)) >= len(recombined)
    # Most public LE images show a cancer. Unweighted, a cancer would count towards refusal.
    groups = 2 * is_low + [sample.case.pathology == "malignant" for sample in samples]
    scaler = StandardScaler().fit(textures)
    line = LogisticRegression(C=0.1, max_iter=1000).fit(
        scaler.transform(textures),
        is_low.repeat(2),
        compute_sample_weight("balanced", groups).repeat(2),
    )
    weights = line.coef_ / scaler.scale_
    detector.low_energy.weight.copy_(torch.from_numpy(weights))
    detector.low_energy.bias.copy_(torch.from_numpy(line.intercept_ - weights @ scaler.mean_))
