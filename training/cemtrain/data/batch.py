"""Samples as tensors on the training device, where they are also augmented."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.data.dataset import Case, Descriptor
from cemtrain.data.samples import MAX_LESIONS, Sample

KINDS = ("malignant", "biopsied_benign", "non_biopsied")


class Batch(NamedTuple):
    """Images and their labels. The first axis of every tensor is the image."""

    grey: Tensor  # by channel, row and column; REC is the last channel
    lesions: Tensor  # one channel: 0 outside the outlines, and n inside those of the n-th lesion
    kinds: Tensor  # of the image's lesions, as an index into KINDS
    located: Tensor  # false if the image has a lesion that nobody outlined
    descriptors: Tensor  # of lesion 1, by `Descriptor`: 1, 0, or NaN where it is not stated
    votes: Tensor  # the share of readings for each BPE grade

    @classmethod
    def of(cls, samples: Sequence[Sample], device: torch.device | None = None) -> "Batch":
        """Grey levels stay bytes until `take`, so that a whole data set fits."""
        cases = [sample.case for sample in samples]
        votes = [np.bincount(case.bpe_readings, minlength=len(BPE_LEVELS)) for case in cases]
        stated = [[case.descriptors.get(name, np.nan) for name in Descriptor] for case in cases]
        return cls(
            torch.as_tensor(np.stack([sample.pixels for sample in samples]), device=device),
            torch.as_tensor(np.stack([sample.lesions[None] for sample in samples]), device=device),
            torch.tensor([_kind(case) for case in cases], device=device),
            torch.tensor([sample.is_located for sample in samples], device=device),
            torch.tensor(stated, dtype=torch.float, device=device),
            F.normalize(torch.as_tensor(np.stack(votes), device=device).float(), p=1),
        )

    def take(self, indices: Tensor) -> "Batch":
        """A copy of these images, with grey levels as floats."""
        chosen = Batch(*(part[indices] for part in self))
        return chosen._replace(grey=chosen.grey.float())

    def change(self, chosen: Tensor, change: Callable[["Batch"], "Batch"]) -> "Batch":
        """A copy in which `change` was applied to the images where `chosen` is true."""
        if not chosen.any():
            return self
        indices = chosen.nonzero()[:, 0]
        changed = change(self.take(indices))
        return Batch(
            *(old.index_copy(0, indices, new) for old, new in zip(self, changed, strict=True))
        )

    @property
    def outlined(self) -> Tensor:
        """1 inside any outline, and 0 elsewhere."""
        return (self.lesions > 0).float()

    @property
    def has_outline(self) -> Tensor:
        """Whether each image shows an outlined lesion."""
        return self.lesions.amax((1, 2, 3)) > 0

    @property
    def is_malignant(self) -> Tensor:
        """Whether each image's lesions are cancers."""
        return self.kinds == KINDS.index("malignant")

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
    if case.pathology == "malignant":
        return KINDS.index("malignant")
    return KINDS.index("biopsied_benign" if case.biopsied else "non_biopsied")
