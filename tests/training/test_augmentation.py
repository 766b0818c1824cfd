import numpy as np
import pytest
import torch

from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import Frame, Orientation
from cemtrain.augmentation import artefacts
from cemtrain.augmentation.acquisition import reposition
from cemtrain.augmentation.enhancement import amplify, enhance, uptake
from cemtrain.augmentation.fields import USUAL_HEIGHT_MM, add_to_recombined, smooth
from cemtrain.augmentation.pasting import paste
from cemtrain.batch import Batch
from cemtrain.bpe.texture import texture_length_mm
from cemtrain.dataset import Dataset
from cemtrain.recipe import Augmentation, read_recipe
from cemtrain.samples import prepare
from tests.training.commands import RECIPES

GRADES = torch.arange(4.0)
NORMAL, MALIGNANT = 0, 1


@pytest.fixture
def copies(data):
    dataset, recipe = Dataset.load(data), read_recipe(RECIPES / "detector.toml")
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
    normal, chosen = copies(NORMAL), (torch.arange(16) < 12)[:, None, None, None]
    pasted = paste(normal, copies(MALIGNANT), chosen, zoom=0.2)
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
    assert np.corrcoef(changed.votes @ GRADES, contrast)[0, 1] > 0.7
    assert changed.votes.sum(dim=1) == pytest.approx(np.ones(32))
    torch.testing.assert_close(change(batch, 0), batch)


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
