"""Teach a trained detector to tell a low-energy image that was tagged as recombined."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from cemtrain.data.augmentation.acquisition import reposition, vary_contrast, vary_detector
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet
from cemtrain.data.samples import Sample, prepare
from cemtrain.errors import DataError
from cemtrain.models.detector.outline_guided import OutlineGuidedDetector
from cemtrain.models.network import as_served

MIN_TO_REFIT = 50  # LE pictures


@torch.no_grad()
def fit(
    detector: OutlineGuidedDetector, dataset: CaseSet, recombined: Sequence[Sample], batch_size: int
) -> None:
    """Fit the `low_energy` layer, unless the LE pictures are too few to improve on it.

    A layer that came with the first weights goes on working after a fine-tuning.
    """
    settings = detector.settings
    mistagged = []
    for case in (sample.case for sample in recombined if sample.case.low_energy):
        with suppress(DataError):  # the node's other checks already refuse it
            mistagged.append(prepare(dataset, case.mistagged(), settings))
    if len(mistagged) < (MIN_TO_REFIT if detector.tells_low_energy else 1):
        return
    samples = [*recombined, *mistagged]
    device = detector.low_energy.weight.device
    everything = Batch.of(samples, device)
    rows = []
    for indices in torch.arange(len(samples), device=device).split(batch_size):
        batch = everything.take(indices)
        varied = vary_detector(reposition(batch, settings.augmentation).grey, settings.augmentation)
        varied = vary_contrast(as_served(varied, batch.grey, settings), settings.augmentation)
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
