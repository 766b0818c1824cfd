"""What most sites have: REC images alone, and pathology per breast without boxes."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import DetectorManifest
from cemnode.analysis.models import Models
from cemnode.evaluation.label_sheets import read_table
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet
from cemtrain.data.samples import prepare
from cemtrain.engine.from_bundle import load_bundle
from cemtrain.engine.pseudo_labels import with_pseudo_labels
from cemtrain.engine.recipe import read_recipe
from cemtrain.evaluate.inference import detect
from cemtrain.models.build import build_network
from tests.training.commands import cemtrain, small_recipe, variant


@pytest.fixture(scope="module")
def unboxed(site, tmp_path_factory):
    return variant(site, tmp_path_factory.mktemp("unboxed"), outlines=[], low_energy=None)


def low_energy_logit(bundle, dataset, case):
    unlimited = bundle.manifest.model_copy(update={"low_energy_limit": 1e9})
    return detect(Bundle(unlimited, bundle.weights), dataset, case).low_energy


def test_the_site_recipe_learns_from_pathology_per_breast(unboxed, tmp_path):
    recipe = small_recipe(tmp_path, "detection", 25, 'extends = "site-detector"\nfrozen = []')
    assert cemtrain("train", recipe, "--data", unboxed, "--out", tmp_path, "--hold-out", 0) == 0
    *_, last = read_table(tmp_path / "curves.csv", ["breast_auroc"])
    assert last.decimal("breast_auroc") > 0.9
    (events,) = (tmp_path / "tensorboard").iterdir()
    assert events.read_bytes().count(b"breast_auroc") == 25


def test_a_recipe_that_could_use_no_cancer_is_refused(unboxed, tmp_path, capsys):
    recipe = small_recipe(tmp_path, "detection", 1)
    assert cemtrain("train", recipe, "--data", unboxed, "--out", tmp_path / "run") == 2
    assert "12 of 12 malignant views have no box" in capsys.readouterr().err


def test_a_box_is_learned_as_an_ellipse_and_a_missing_one_from_the_first_weights(site):
    recipe = read_recipe(Path("site-detector")).model_copy(update={"pretrained": False})
    dataset = CaseSet.load(site)
    cancer = next(case for case in dataset.cases if case.outlines)
    drawn = prepare(dataset, cancer, recipe).lesions > 0
    box_area = drawn.any(axis=0).sum() * drawn.any(axis=1).sum()
    assert drawn.sum() / box_area == pytest.approx(np.pi / 4, abs=0.04)

    normal = next(case for case in dataset.cases if case.pathology == "normal")
    unseen = normal.model_copy(update={"pathology": "malignant"})
    cases = [cancer.model_copy(update={"outlines": []}), normal, unseen]
    samples = [prepare(dataset, case, recipe) for case in cases]
    network = build_network(recipe)
    load_bundle(network, Models.read().detector, [sample.pixels for sample in samples])
    samples = with_pseudo_labels(samples, network)
    outlined = samples[0].lesions > 0
    assert 2 * (outlined & drawn).sum() / (outlined.sum() + drawn.sum()) > 0.6
    batch = Batch.of(samples)
    assert batch.has_outline.tolist() == [True, False, False]
    assert batch.located.tolist() == [True, True, False]


def test_a_fine_tuned_detector_keeps_what_the_released_one_could_do(site, tmp_path):
    data = variant(site, tmp_path / "recombined", low_energy=None)
    data = variant(data, tmp_path / "data", lambda case: case.fold == 1, outlines=[])
    recipe = tmp_path / "ours.toml"
    recipe.write_text('extends = "site-detector"\nepochs = 1')
    training = ["--out", tmp_path / "run", "--hold-out", 0, "--start-from", "released"]
    assert cemtrain("train", recipe, "--data", data, *training) == 0
    naming = ["--name", "ours", "--version", 1, "--out", tmp_path / "bundle"]
    assert cemtrain("export", tmp_path / "run", "--data", data, *naming) == 0

    bundle = Bundle.read(tmp_path / "bundle", DetectorManifest)
    released = Models.read().detector
    assert bundle.manifest.outputs == released.manifest.outputs
    assert bundle.manifest.fusion == released.manifest.fusion
    assert bundle.manifest.low_energy_limit <= released.manifest.low_energy_limit + 1
    dataset = CaseSet.load(site)
    for case in (dataset.cases[0], dataset.cases[0].mistagged()):
        before, after = (low_energy_logit(each, dataset, case) for each in (released, bundle))
        assert after == pytest.approx(before, abs=1.5)
    card = bundle.card()
    assert "16 views of 16 patients" in card
    assert "8 of the views are malignant, and 4 of those have" in card
    assert "the first weights' outline of it stood in" in card
    assert "--start-from released\n" in card


def test_a_fine_tuning_keeps_its_bundles_calibration_and_its_card_runs(site, tmp_path, monkeypatch):
    def export(name, data, *origin):
        places = ["--data", data, "--out", tmp_path / f"{name}-run", "--hold-out", 0]
        assert cemtrain("train", recipe, *places, *origin) == 0
        naming = ["--name", name, "--version", 1, "--out", tmp_path / name]
        assert cemtrain("export", tmp_path / f"{name}-run", "--data", data, *naming) == 0
        return tmp_path / name

    recipe = small_recipe(tmp_path, "bpe", 1)
    first = export("first", site)
    manifest = json.loads((first / "manifest.json").read_text())
    borders = {"borders": [0.4, 1.1, 1.9], "spread": 0.4}
    (first / "manifest.json").write_text(json.dumps(manifest | {"calibration": borders}))
    partly_read = variant(site, tmp_path / "data", lambda case: case.fold == 2, bpe_readings=[])
    second = export("second", partly_read, "--start-from", first)
    assert json.loads((second / "manifest.json").read_text())["calibration"] == borders

    card = (second / "README.md").read_text()
    assert "The weights come from 8 views of 8 patients" in card
    monkeypatch.chdir(second)
    (second / "data").symlink_to(partly_read)
    (command,) = (line for line in card.splitlines() if "--start-from" in line)
    assert cemtrain(*shlex.split(command.replace("$fold", "0"))[1:]) == 0
