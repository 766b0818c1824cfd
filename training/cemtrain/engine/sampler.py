"""Which images each training step takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from cemtrain.data.batch import Batch
from cemtrain.data.samples import Sample
from cemtrain.engine import distributed
from cemtrain.engine.recipe import Recipe
from cemtrain.errors import DataError
from cemtrain.models.network import Network


class BatchSampler:
    """Holds the whole training set on the network's device, and draws batches from it.

    A draw is one image, or for a network that compares views, two views of one breast.
    """

    def __init__(self, samples: Sequence[Sample], network: Network, recipe: Recipe) -> None:
        self._recipe = recipe
        self._views = network.views_per_draw
        if recipe.batch_size % (multiple := self._views * distributed.count()):
            raise DataError(
                f"batch_size must be a multiple of {multiple}: each of {distributed.count()} "
                f"processes takes {self._views} views at a time"
            )
        weights = np.array(network.sampling_weights([sample.case for sample in samples]), float)
        labelled = np.flatnonzero(weights).tolist()
        self.steps = len(labelled) // recipe.batch_size
        if not self.steps:
            raise DataError(
                f"only {len(labelled)} images have labels to train on: less than one batch"
            )
        donors = [n for n, s in enumerate(samples) if s.lesions.any() and network.may_paste(s.case)]
        if (recipe.augmentation.paste or recipe.augmentation.further_foci) and not donors:
            raise DataError("no training image has an outlined lesion to paste; set paste to 0")
        self._groups = self._grouped(labelled, samples)
        self._weights = np.array([weights[group].sum() for group in self._groups])
        self._donors = self._grouped(donors or [0], samples)
        self._everything = Batch.of(samples, next(network.parameters()).device)

    def batches(self, epoch: int) -> Iterator[tuple[Batch, Batch]]:
        """For each step, this process's share of the batch, and as many donors of lesions.

        It seeds the augmentation too, which makes a resumed run equal to an uninterrupted one.
        """
        random = np.random.default_rng([self._recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**31)) + distributed.rank())
        draws = self.steps * self._recipe.batch_size // self._views
        # Evenly spaced draws show each image as often as its weight says, give or take one.
        points = (np.arange(draws) + random.random()) / draws * self._weights.sum()
        drawn = random.permutation(np.searchsorted(self._weights.cumsum(), points))

        def images_of(groups: Sequence[list[int]]) -> torch.Tensor:
            # A breast with a single view shows it twice.
            images = np.array([np.resize(random.permutation(g), self._views) for g in groups])
            by_process = images.reshape(self.steps, distributed.count(), -1)
            return torch.from_numpy(by_process[:, distributed.rank()])

        images = images_of([self._groups[n] for n in drawn])
        donors = images_of(
            [self._donors[n] for n in random.integers(len(self._donors), size=draws)]
        )
        for own, given in zip(images, donors, strict=True):
            yield self._everything.take(own), self._everything.take(given)

    def _grouped(self, indices: Sequence[int], samples: Sequence[Sample]) -> list[list[int]]:
        groups = defaultdict(list)
        for index in indices:
            groups[samples[index].case.breast if self._views > 1 else index].append(index)
        return list(groups.values())
