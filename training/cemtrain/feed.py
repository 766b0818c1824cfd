"""The whole training set on the device, and which of its images each step takes."""

from collections.abc import Sequence

import numpy as np
import torch

from cemtrain import parallel
from cemtrain.batch import Batch
from cemtrain.errors import DataError
from cemtrain.network import Network
from cemtrain.recipe import Recipe
from cemtrain.samples import Sample


class Feed:
    def __init__(self, samples: Sequence[Sample], network: Network, recipe: Recipe) -> None:
        self._recipe, self._device = recipe, next(network.parameters()).device
        self._weights = np.array(network.sampling_weights([s.case for s in samples]), float)
        self._donors = [
            n for n, s in enumerate(samples) if s.lesions.any() and network.may_paste(s.case)
        ]
        labelled = int(np.count_nonzero(self._weights))
        self.steps = labelled // recipe.batch_size
        if not self.steps:
            raise DataError(f"only {labelled} images have labels to train on: less than one batch")
        if recipe.augmentation.paste and not self._donors:
            raise DataError("no training image has an outlined lesion to paste; set paste to 0")
        self._everything = Batch.of(samples, self._device)
        # Changed in place, so that a recorded step sees each new choice.
        share = recipe.batch_size // parallel.count()
        self._chosen = torch.zeros(2, share, dtype=torch.long, device=self._device)

    def order(self, epoch: int) -> torch.Tensor:
        """For each step, the images to learn from and the donors of lesions.

        It seeds the augmentation too, which makes a resumed run equal to an uninterrupted one.
        """
        random = np.random.default_rng([self._recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**31)) + parallel.rank())
        shape, count = (self.steps, self._recipe.batch_size), self.steps * self._recipe.batch_size
        # Evenly spaced draws show each image as often as its weight says, give or take one.
        marks = (np.arange(count) + random.random()) / count * self._weights.sum()
        images = random.permutation(np.searchsorted(self._weights.cumsum(), marks)).reshape(shape)
        donors = random.choice(self._donors or [0], shape)
        return torch.from_numpy(np.stack([images, donors], axis=1)).to(self._device)

    def choose(self, indices: torch.Tensor) -> None:
        self._chosen.copy_(indices[:, parallel.rank() :: parallel.count()])

    def chosen(self) -> tuple[Batch, Batch]:
        """This process's share of the batch, and as many donors."""
        batch, donors = map(self._everything.take, self._chosen)
        return batch, donors
