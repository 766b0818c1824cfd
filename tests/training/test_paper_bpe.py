import json
from dataclasses import replace
from math import log

import cv2
import numpy as np
import pytest
import torch
from scipy import stats

from cemnode.analysis.geometry import Pass
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import Frame, Orientation
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet
from cemtrain.data.samples import prepare
from cemtrain.engine.recipe import read_recipe
from cemtrain.engine.run import Run
from cemtrain.evaluate.bpe.texture import texture_length_mm
from cemtrain.evaluate.compare import summary
from cemtrain.models.bpe import losses
from cemtrain.models.build import build_network
from cemtrain.models.settings import BpeLoss
from tests.training.commands import RECIPES, cemtrain, small_recipe

PAPER = RECIPES / "ripaud-2024"
LOGITS = torch.tensor([[0.1, 0.2, 0.3, 0.4]]).log()
VOTES = torch.tensor([[0, 0.5, 0.5, 0]])  # a tie, so the consensus is moderate
BY_HAND = {
    "cross_entropy": -log(0.3),
    "distance_mse": 2 * 0.1**2 + 1 * 0.3**2 + 0 * 0.2**2 + 1 * 0.4**2,
    "kl": 0.5 * log(0.5 / 0.2) + 0.5 * log(0.5 / 0.3),
    "earth_mover": 0.1**2 + 0.2**2 + 0.4**2,
}


def paper_network(name="reference", **changes):
    recipe = read_recipe(PAPER / f"{name}.toml")
    return build_network(recipe.model_copy(update={"pretrained": False, **changes})).eval()


@pytest.mark.parametrize("term", losses.TERMS)
def test_losses_worked_by_hand(term):
    assert term(LOGITS, VOTES).item() == pytest.approx(BY_HAND[term.__name__])


def test_the_recipe_mixes_the_losses():
    network = paper_network(loss=BpeLoss(cross_entropy=0.25, distance_mse=0.15, kl=0.6))
    network.linear.weight.data.zero_()
    network.linear.bias.data = LOGITS[0]
    loss = network.loss(Batch(torch.zeros(1, 2, 64, 64), *[None] * 4, VOTES), [])
    expected = 0.25 * BY_HAND["cross_entropy"] + 0.15 * BY_HAND["distance_mse"]
    assert loss.item() == pytest.approx(expected + 0.6 * BY_HAND["kl"])


@pytest.mark.parametrize("name", ["reference", "mobilenetv3", "densenet121", "vgg16"])
def test_the_maps_are_autograds_grad_cam(name):
    torch.manual_seed(0)
    network, grey = paper_network(name).double(), 255 * torch.rand(1, 2, 95, 79).double()
    features = network.features(grey)
    logits, maps = network.linear(features.mean((2, 3))), network(grey)[1]
    for grade in range(4):
        (gradient,) = torch.autograd.grad(logits[0, grade], features, retain_graph=True)
        cam = (gradient.mean((2, 3), keepdim=True) * features).sum(dim=1)
        assert cam.abs().max() > 0
        torch.testing.assert_close(maps[:, grade] / cam.numel(), cam, rtol=1e-6, atol=0)


def test_the_input_is_le_and_the_thresholded_rec_twice():
    network, seen = paper_network(), []
    network.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    network(torch.tensor([238.0, 255])[None, :, None, None].expand(1, 2, 64, 64))
    assert (seen[0][0, :, 0, 0] * 32 + 46).tolist() == [238, 192, 192]


def test_class_weights_even_out_the_grades(data):
    cases = CaseSet.load(data).cases[:6]  # four minimal, two marked
    assert paper_network().sampling_weights(cases) == [0.25, 0.25, 0.5, 0.5, 0.25, 0.25]


def test_outlines_follow_the_papers_geometry(data):
    dataset, recipe = CaseSet.load(data), read_recipe(PAPER / "size-285.toml")
    sample = prepare(dataset, dataset.cases[1], recipe)
    assert sample.pixels.shape == (2, 285, 239)
    assert not sample.pixels[:, :, 100:].any()
    assert sample.pixels[1][sample.lesions > 0].mean() > 100
    breast = BreastCrop(None, Frame(0, 0, 1000, 2000, Orientation()), (0.1, 0.1))
    finer = replace(breast, spacing_mm=(0.07, 0.07))
    shapes = [recipe.input_geometry.place(each, Pass()).shape for each in (breast, finer)]
    assert shapes == [(200, 100), (140, 70)]


@pytest.mark.parametrize("sigma_mm", [0.9, 1.5])
def test_texture_length_of_blurred_noise(sigma_mm):
    noise = np.random.default_rng(0).standard_normal((800, 600))
    blurred = cv2.GaussianBlur(noise, (0, 0), sigma_mm / 0.25)
    picture = (128 + 20 * blurred / blurred.std()).astype(np.uint8)
    breast = BreastCrop(picture, Frame(0, 0, 600, 800, Orientation()), (0.25, 0.25))
    # Its autocorrelation is a Gaussian of sigma times root two; removing the trend shortens it.
    assert texture_length_mm(breast) == pytest.approx(4 * log(2) ** 0.5 * sigma_mm, rel=0.1)


def test_the_papers_preprocessing_goes_from_a_recipe_to_the_node(data, tmp_path):
    recipe, run, bundle = tmp_path / "small.toml", tmp_path / "run", tmp_path / "bundle"
    recipe.write_text(f"""
        extends = {json.dumps(str(PAPER / "reference.toml"))}
        backbone = "test_resnet"
        pretrained = false
        shape = [95, 80]
        epochs = 50
        batch_size = 6
        backbone_learning_rate = 3e-3
        learning_rate = 1e-2
    """)
    assert cemtrain("train", recipe, "--data", data, "--out", run, "--hold-out", 0) == 0
    assert (
        cemtrain("export", run, "--data", data, "--out", bundle, "--name", "a", "--version", 1) == 0
    )
    assert json.loads((bundle / "manifest.json").read_text())["geometry"]["kind"] == "fixed_pixel"
    assert (
        cemtrain("evaluate", "--data", data, "--bpe", bundle, "--fold", 0, "--out", tmp_path) == 0
    )
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["bpe"]["kappa_all_images"]["value"] == 1
    assert "detection" not in results  # the released detector held no fold out
    assert "BPE by lesion" in (tmp_path / "report.html").read_text()


def test_welch_and_the_interval():
    reference, other = [0.70, 0.72, 0.74], [0.60, 0.61, 0.62]
    # The standard error is 0.02 / root 3, and t is 4.303 at two degrees of freedom.
    assert summary(reference, None) == "0.720 (0.670 to 0.770)"
    variances = np.array([0.02, 0.01]) ** 2 / 3
    freedom = variances.sum() ** 2 / (variances**2 / 2).sum()
    p = 2 * stats.t.sf(0.11 / variances.sum() ** 0.5, freedom)
    assert summary(other, reference).endswith(f"p = {p:.2g}")
    assert summary([0.69, 0.72, 0.76], reference).endswith("n.s.")


def test_compare_gives_a_table_for_what_changed(data, tmp_path, capsys):
    reference = small_recipe(tmp_path, "bpe", 1, name="reference")
    other = small_recipe(tmp_path, "bpe", 1, "loss = { distance_mse = 1 }", name="mse")
    first = tmp_path / "first"
    assert cemtrain("train", reference, "--data", data, "--out", first, "--hold-out", 0) == 0
    options = ["--data", data, "--out", tmp_path / "out", "--seeds", 2]
    options += ["--start-from", first, "--teachers", first]
    assert cemtrain("compare", reference, other, *options, "--hold-out", 1) == 2
    assert cemtrain("compare", reference, other, *options) == 0
    tables = capsys.readouterr().out
    assert all(text in tables for text in ("## Changing loss", "by lesion", "| mass, 2 images |"))
    record = Run.open(tmp_path / "out" / "mse" / "seed-1-fold-0").record
    assert record.teachers == (record.started_from,) == (read_recipe(reference),)
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {
        "seeds.png",
        "confusion.png",
    }
    errors = json.loads((tmp_path / "out" / "results.json").read_text())["mse"]
    assert len(set(errors["Centre-of-gravity MAE"])) == 2
    assert cemtrain("compare", reference, small_recipe(tmp_path, "detection", 1), *options) == 2
