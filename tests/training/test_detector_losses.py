"""Each loss pulls the right cells the right way."""

import numpy as np
import pytest
import torch

from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet, Descriptor
from cemtrain.data.samples import prepare
from cemtrain.engine.recipe import read_recipe
from cemtrain.engine.sampler import BatchSampler
from cemtrain.models.build import build_network
from cemtrain.models.detector import losses
from tests.training.commands import small_recipe

MALIGNANT, NORMAL = 0, 2


def batch(*kinds, outlined=True):
    """Each malignant image has a cancer of 8 by 8 cells, and a further focus of one cell."""
    count, kinds = len(kinds), torch.tensor(kinds)
    lesions = torch.zeros(count, 1, 128, 128, dtype=torch.uint8)
    if outlined:
        lesions[kinds == MALIGNANT, :, :64, :64] = 1
        lesions[kinds == MALIGNANT, :, 120:, 120:] = 2
    unstated = torch.full((count, len(Descriptor)), torch.nan)
    located = (kinds == NORMAL) | outlined
    return Batch(lesions.float(), lesions, kinds, located, unstated, torch.zeros(count, 4))


def rise(loss, images, channels=2):
    """How each cell's logit would move from a flat map: positive is up."""
    maps = torch.zeros(len(images.grey), channels, 16, 16, requires_grad=True)
    return -torch.autograd.grad(loss(maps, images), maps)[0]


def test_a_small_focus_pulls_as_hard_as_a_large_cancer():
    (cancer, _), (normal, _) = rise(losses.lesion_loss, batch(MALIGNANT, NORMAL))
    assert cancer[15, 15] == pytest.approx(cancer[:8, :8].sum())
    assert cancer[15, 15] > 0 > normal.sum()


def test_a_cancer_without_an_outline_teaches_through_its_breast_alone():
    images = batch(MALIGNANT, MALIGNANT, NORMAL, NORMAL, outlined=False)
    for loss in (losses.lesion_loss, lambda *both: losses.map_loss(*both, per_lesion=True)):
        assert not rise(loss, images)[:2].any()
    assert rise(losses.breast_loss, images).sum((1, 2, 3)).sign().tolist() == [1, 1, -1, -1]


def test_only_stated_descriptors_teach_and_only_on_the_largest_lesion():
    images = batch(MALIGNANT)
    images.descriptors[0, :2] = torch.tensor([1.0, 0])
    (pull,) = rise(losses.descriptor_loss, images, len(Descriptor))
    assert pull.sum((1, 2)).sign().tolist() == [1, -1, 0, 0, 0]
    assert not pull[:, 8:].any()


def test_the_breast_loss_gets_both_views_of_one_breast(data, tmp_path):
    recipe = read_recipe(small_recipe(tmp_path, "detection", 1, "loss = { breast = 1 }"))
    dataset = CaseSet.load(data)
    samples = []
    for number, case in enumerate(dataset.cases):
        samples.append(prepare(dataset, case.model_copy(update={"patient": number // 2}), recipe))
        samples[-1].pixels[0, 0, 0] = number
    sampler = BatchSampler(samples, build_network(recipe), recipe)
    drawn = np.concatenate([images.grey[:, 0, 0, 0] for images, _ in sampler.batches(1)])
    first, second = np.sort(drawn.reshape(-1, 2)).T
    assert len(first) == 8
    assert (first % 2 == 0).all()
    assert (second == first + 1).all()
