import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import Frame, Orientation
from cemtrain.data.augmentation import artefacts
from cemtrain.data.augmentation.acquisition import (
    reposition,
    restore_texture,
    scale_noise,
    textures,
)
from cemtrain.data.augmentation.enhancement import amplify, enhance, uptake
from cemtrain.data.augmentation.fields import (
    USUAL_HEIGHT_MM,
    add_to_recombined,
    depth,
    smooth,
    weighted_mean,
)
from cemtrain.data.augmentation.pasting import paste, paste_further_focus
from cemtrain.data.augmentation.settings import Augmentation
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet
from cemtrain.data.samples import prepare
from cemtrain.engine.recipe import read_recipe
from cemtrain.evaluate.bpe.texture import texture_length_mm
from tests.training.commands import RECIPES

GRADES = torch.arange(4.0)
NORMAL, MALIGNANT = 0, 1


@pytest.fixture
def copies(data):
    dataset, recipe = CaseSet.load(data), read_recipe(RECIPES / "detector.toml")
    batch = Batch.of([prepare(dataset, case, recipe) for case in dataset.cases[:2]])
    torch.manual_seed(0)
    return lambda index, count=16: batch.take(torch.full((count,), index))


def overlap(first, second):
    return (first & second).sum((1, 2, 3)) / (first | second).sum((1, 2, 3))


def test_outlines_stay_on_their_lesion(copies):
    batch = copies(MALIGNANT)
    batch = batch._replace(grey=46 + 154 * batch.outlined)
    moved = reposition(batch, Augmentation(mirror=True, deformation=0.03))
    assert overlap(moved.grey > 123, moved.lesions > 0).min() > 0.9
    assert overlap(batch.lesions > 0, moved.lesions > 0).mean() < 0.7  # they did move


def test_boxes_are_those_of_the_outlines(copies):
    lesions = torch.zeros(1, 1, 384, 256, dtype=torch.uint8)
    lesions[..., 10:30, :7], lesions[..., 380:, 100:256] = 1, 3
    boxes = copies(NORMAL, 1)._replace(lesions=lesions).boxes()[0]
    assert boxes[[1, 3]].tolist() == [[0, 10, 7, 30], [100, 380, 256, 384]]
    assert boxes[2, 2] < boxes[2, 0]


def test_a_pasted_lesion_brings_its_outline_and_kind_and_stays_in_the_breast(copies):
    normal, chosen = copies(NORMAL), torch.arange(16) < 12
    pasted = paste(normal, copies(MALIGNANT), chosen, Augmentation(zoom=0.2))
    added = pasted.grey - normal.grey
    assert overlap(added > 30, pasted.lesions > 0)[:12].min() > 0.5
    assert not added[normal.grey == 0].any()
    assert not added[12:].any()
    assert pasted.kinds.tolist() == [0] * 12 + [2] * 4


@pytest.mark.parametrize("change", [enhance, amplify])
def test_the_simulated_grade_follows_the_added_contrast(copies, change):
    batch = copies(NORMAL, 32)
    changed = change(batch, 1)
    contrast = (smooth(changed.grey, 1) - smooth(changed.grey, 4)).abs().mean((1, 2, 3))
    assert spearmanr(changed.votes @ GRADES, contrast).statistic > 0.7
    assert changed.votes.sum(dim=1) == pytest.approx(np.ones(32))
    assert change(batch, 0) is batch


def test_simulated_enhancement_has_the_papers_texture_length():
    torch.manual_seed(0)
    flat, spacing = torch.full((9, 1, 470, 260), 60.0), USUAL_HEIGHT_MM / 470
    pictures = add_to_recombined(flat, 12 * uptake(flat, torch.tensor(1.0))).round().byte().numpy()
    frame = Frame(0, 0, 260, 470, Orientation())
    lengths = [
        texture_length_mm(BreastCrop(each[0], frame, (spacing, spacing))) for each in pictures
    ]
    assert 3 <= np.median(lengths) <= 4.5


def test_artefacts_leave_the_air_black(copies):
    grey = copies(NORMAL).grey
    changed = artefacts.add_artefacts(grey, 1)
    assert not changed[grey == 0].any()
    assert (changed - grey).abs().amax((1, 2, 3)).min() > 1


def test_peripheral_lesions_land_nearer_the_skin(copies):
    normal, everyone = copies(NORMAL), torch.ones(16, dtype=torch.bool)

    def typical_depth(share):
        pasted = paste(normal, copies(MALIGNANT), everyone, Augmentation(peripheral=share))
        return weighted_mean(depth(normal.grey, 384 / 12), pasted.outlined).median()

    assert typical_depth(0.9) < 0.75 * typical_depth(0)


def test_a_further_focus_is_small_and_leaves_the_cancer_as_it_was(copies):
    cancers = copies(MALIGNANT)
    pasted = paste_further_focus(cancers, cancers, torch.ones(16, dtype=torch.bool), Augmentation())
    assert torch.equal(pasted.lesions == 1, cancers.lesions == 1)
    sizes = (pasted.lesions == 2).sum((1, 2, 3)) / (cancers.lesions == 1).sum((1, 2, 3))
    assert 0 < sizes.min() <= sizes.max() < 0.5
    assert weighted_mean(pasted.grey - cancers.grey, (pasted.lesions == 2).float()).min() > 10


def test_doubled_noise_doubles_the_texture_and_scaling_restores_it(copies):
    grey = copies(NORMAL, 2).grey
    changed = scale_noise(grey, torch.tensor([2, 0.5])[:, None, None, None])
    doubled, halved = (textures(changed) / textures(grey)).flatten()
    assert doubled == pytest.approx(2, abs=0.15)
    assert halved < 0.8
    restored = restore_texture(changed, textures(grey))
    torch.testing.assert_close(textures(restored), textures(grey), rtol=0.03, atol=0)
    assert torch.equal(restored > 0, grey > 0)
