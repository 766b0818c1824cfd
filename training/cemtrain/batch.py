"""Samples as tensors on the training device, where they are also augmented."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.dataset import Case
from cemtrain.samples import MAX_LESIONS, Sample

KINDS = ("malignant", "biopsied_benign", "non_biopsied")


class Batch(NamedTuple):
    grey: Tensor  # by image, channel, row and column; REC is the last channel
    lesions: Tensor  # one channel: 0 outside the outlines, and n inside those of the n-th lesion
    kinds: Tensor  # of each image's lesions, as an index into KINDS
    votes: Tensor  # the share of readings for each BPE grade

    @classmethod
    def of(cls, samples: Sequence[Sample], device: torch.device | None = None) -> "Batch":
        """Grey levels stay bytes, so that a whole data set fits."""
        grades = len(BPE_LEVELS)
        votes = [np.bincount(sample.case.bpe_readings, minlength=grades) for sample in samples]
        return cls(
            torch.as_tensor(np.stack([sample.pixels for sample in samples]), device=device),
            torch.as_tensor(np.stack([sample.lesions[None] for sample in samples]), device=device),
            torch.tensor([_kind(sample.case) for sample in samples], device=device),
            F.normalize(torch.as_tensor(np.stack(votes), device=device).float(), p=1),
        )

    def take(self, indices: Tensor) -> "Batch":
        chosen = Batch(*(part[indices] for part in self))
        return chosen._replace(grey=chosen.grey.float())

    @property
    def outlined(self) -> Tensor:
        return (self.lesions > 0).float()

    def boxes(self) -> Tensor:
        """x0, y0, x1, y1 in pixels, by image and lesion number. An absent lesion has x1 < x0."""
        numbers = self.lesions[:, 0].long()
        spans = []
        for lines in (numbers, numbers.transpose(1, 2)):
            count, _, length = lines.shape
            present = self.grey.new_zeros(count, MAX_LESIONS + 1, length).scatter(1, lines, 1.0)
            ends = torch.arange(1, length + 1, device=lines.device)
            spans.append((length - (present * ends.flip(0)).amax(2), (present * ends).amax(2)))
        (left, right), (top, bottom) = spans
        return torch.stack([left, top, right, bottom], dim=2)


def _kind(case: Case) -> int:
    return 0 if case.pathology == "malignant" else 1 if case.biopsied else 2
