"""Outline the lesions that nobody drew, with the weights that a fine-tuning starts from.

Pathology alone rewards one strong spot, so a detector would soon unlearn its boxes and outlines.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional as F

from cemtrain.data.drawings.shapes import trace_mask
from cemtrain.data.lesions import merge_outlines
from cemtrain.data.samples import Sample, numbered
from cemtrain.models.detector.outline_guided import OutlineGuidedDetector

log = logging.getLogger(__name__)


def with_pseudo_labels(samples: Sequence[Sample], first: OutlineGuidedDetector) -> list[Sample]:
    """The samples, of which those without a box have whatever `first` takes for their lesion.

    Where it sees none, the view still teaches through the pathology of its breast alone.
    """
    first.eval()
    completed = [each if each.is_located else _outlined(each, first) for each in samples]
    missing, left = (sum(not each.is_located for each in own) for own in (samples, completed))
    log.info(f"the first weights outline {missing - left} of {missing} views that have no box")
    return completed


@torch.no_grad()
def _outlined(sample: Sample, first: OutlineGuidedDetector) -> Sample:
    grey = torch.as_tensor(sample.pixels[None], device=first.low_energy.weight.device).float()
    shape = sample.lesions.shape
    cancer, lesion = F.interpolate(first.predict(grey).maps.sigmoid(), shape, mode="bilinear")[0]
    likely = (cancer if sample.case.pathology == "malignant" else lesion) > 0.5
    lesions = merge_outlines(trace_mask(likely.cpu().numpy()), shape)
    polygons = [[np.divide(each, shape[::-1]) for each in own.outlines] for own in lesions]
    return replace(sample, lesions=numbered(polygons, shape))
