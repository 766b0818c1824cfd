import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from cemtrain.augment import augment
from cemtrain.cli import main
from cemtrain.dataset import Dataset
from cemtrain.recipe import Augmentation, read_recipe
from cemtrain.run import Run
from cemtrain.samples import prepare

RECIPES = Path(__file__).parents[2] / "training" / "recipes"


def cemtrain(*arguments):
    return main(list(map(str, arguments)))


def small_recipe(folder, task, epochs):
    path = folder / f"{task}.toml"
    path.write_text(f"""
        task = "{task}"
        labels = "Phantoms."
        backbone = "test_resnet"
        pretrained = false
        shape = [96, 64]
        epochs = {epochs}
        batch_size = 4
        learning_rate = 3e-3
        backbone_learning_rate = 3e-3
    """)
    return path


def test_the_released_recipes_are_valid():
    assert {read_recipe(path).task for path in RECIPES.rglob("*.toml")} == {"detection", "bpe"}


def test_outlines_stay_on_their_lesion_through_augmentation(data):
    dataset = Dataset.load(data)
    sample = prepare(dataset, dataset.cases[1], read_recipe(RECIPES / "detector.toml"))
    sample = replace(sample, pixels=np.where(sample.lesions, 200, 46).astype(np.uint8)[None])
    for seed in range(20):
        changed = augment(sample, Augmentation(), np.random.default_rng(seed))
        bright, outlined = changed.pixels[0] > 110, changed.lesions > 0
        assert (bright & outlined).sum() / (bright | outlined).sum() > 0.85


def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    command = ["train", small_recipe(tmp_path, "detection", 2), "--data", data, "--out"]
    assert cemtrain(*command, tmp_path / "whole") == 0
    save = Run.save_checkpoint

    def save_and_interrupt(run, state):
        save(run, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "save_checkpoint", save_and_interrupt)
        assert cemtrain(*command, tmp_path / "resumed") == 130
    assert cemtrain(*command, tmp_path / "resumed", "--hold-out", 0) == 2
    assert cemtrain(*command, tmp_path / "resumed") == 0
    weights = [Run.open(tmp_path / name).checkpoint()["network"] for name in ("whole", "resumed")]
    torch.testing.assert_close(*weights)


def test_train_export_and_evaluate_through_dicom(data, tmp_path):
    for task in ("detection", "bpe"):
        run, recipe = tmp_path / f"{task}-run", small_recipe(tmp_path, task, 40)
        assert cemtrain("train", recipe, "--data", data, "--out", run, "--hold-out", 0) == 0
        naming = ["--name", "test", "--version", "1"]
        assert cemtrain("export", run, "--data", data, "--out", tmp_path / task, *naming) == 0
        assert "never saw fold 0" in (tmp_path / task / "README.md").read_text()
        assert b"cemtrain/" not in (tmp_path / task / "weights-1.onnx").read_bytes()

    options = ["--data", data, "--detector", tmp_path / "detection", "--bpe", tmp_path / "bpe"]
    options += ["--out", tmp_path / "report"]
    assert cemtrain("evaluate", *options, "--fold", 0) == 0
    results = json.loads((tmp_path / "report" / "results.json").read_text())
    assert list(results["detection"]["subgroups"]) == ["BPE high", "BPE low", "scanner 1"]
    assert (tmp_path / "report" / "report.html").read_text().count("<img") == 3
    assert results["detection"]["breast_auroc"]["value"] == 1
    assert results["detection"]["aufroc_0.3"]["value"] > 0.4
    assert results["bpe"]["kappa_all_images"]["value"] > 0.4
    assert cemtrain("evaluate", *options, "--fold", 1) == 2
