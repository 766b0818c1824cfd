"""Training in several processes, and without a network."""

import json
import re
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import save_file

from cemtrain.data.checks import check_channels
from cemtrain.data.dataset import CaseSet
from cemtrain.engine.recipe import read_recipe
from cemtrain.engine.run import Run
from cemtrain.errors import DataError
from cemtrain.models.build import build_network
from tests.support.isolation import run_isolated, tracing
from tests.support.peers import LOOPBACK, free_port
from tests.training.commands import RECIPES, cemtrain, small_recipe

# Each process saves the weights of its last step, which `cemtrain` leaves to the first.
TRAIN_AND_TELL = """
import os, sys, torch
from cemtrain import cli
from cemtrain.models.bpe.network import BpeClassifier
augment = BpeClassifier.augment
def telling(self, batch, donors):
    told = {"weights": self.linear.weight, "grey": batch.grey}
    torch.save(told, f"{sys.argv[-1]}/rank-{os.environ['RANK']}.pt")
    return augment(self, batch, donors)
BpeClassifier.augment = telling
sys.exit(cli.main())
"""


def test_two_processes_share_each_batch_and_keep_the_same_weights(data, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (script := tmp_path / "train.py").write_text(TRAIN_AND_TELL)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    torchrun += ["--master-addr", LOOPBACK, "--master-port", free_port(), script]
    command = ["train", small_recipe(tmp_path, "bpe", 3), "--data", data, "--out", tmp_path / "run"]
    subprocess.run(list(map(str, torchrun + command)), check=True)
    first, second = (torch.load(tmp_path / "run" / f"rank-{rank}.pt") for rank in (0, 1))
    assert torch.equal(first["weights"], second["weights"])
    assert len(first["grey"]) == 2
    assert not torch.equal(first["grey"], second["grey"])
    assert Run.open(tmp_path / "run").checkpoint()["epoch"] == 3
    assert json.loads((tmp_path / "run" / "versions.jsonl").read_text())["processes"] == 2


def test_with_local_weights_training_contacts_nobody(data, tmp_path):
    (folder := tmp_path / "weights" / "test_resnet").mkdir(parents=True)
    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, folder / "model.safetensors")
    recipe = small_recipe(tmp_path, "bpe", 1, f'weights = "{folder.parent}"\nfrozen = ["layer1"]')
    recipe.write_text(recipe.read_text().replace("pretrained = false", ""))
    command = ["train", recipe, "--data", data, "--out", tmp_path / "run"]
    run_isolated(*tracing(tmp_path / "trace"), sys.executable, "-m", "cemtrain", *command)
    assert not re.findall(r'AF_INET.*|"/etc/resolv\.conf"', (tmp_path / "trace").read_text())
    trained = Run.open(tmp_path / "run").checkpoint()["network"]
    assert torch.allclose(
        trained["backbone.layer1.0.conv1.weight"], weights["layer1.0.conv1.weight"]
    )


def test_imagenet_weights_load_quietly_and_unfit_ones_are_named(tmp_path, caplog):
    file = tmp_path / "model.safetensors"
    changes = {"backbone": "test_efficientnet", "pretrained": True, "weights": str(file)}
    recipe = read_recipe(small_recipe(tmp_path, "bpe", 1)).model_copy(update=changes)
    save_file(timm.create_model("test_efficientnet").state_dict(), file)
    build_network(recipe)
    assert not caplog.records
    save_file(timm.create_model("test_resnet").state_dict(), file)
    with pytest.raises(DataError, match="cannot build"):
        build_network(recipe)
    file.write_text("<html>Not found</html>")
    with pytest.raises(DataError, match="damaged"):
        build_network(recipe)


def test_le_recipes_are_refused_where_only_cancers_have_le(data):
    cases = CaseSet.load(data).cases * 2
    uneven = [c if c.outlines else c.model_copy(update={"low_energy": None}) for c in cases]
    paper = read_recipe(RECIPES / "jailin-2023" / "yolov5s.toml")
    check_channels(CaseSet(data, cases), paper)
    check_channels(CaseSet(data, uneven), read_recipe(RECIPES / "paired-le-rec.toml"))
    with pytest.raises(DataError, match="gives the label away"):
        check_channels(CaseSet(data, uneven), paper)


@pytest.mark.parametrize("name", ["jailin-2023/yolov5s", "ripaud-2024/reference"])
def test_the_papers_recipes_train_on_the_full_size_download(shared, tmp_path, name):
    data, recipe = tmp_path / "data", tmp_path / "short.toml"
    assert cemtrain("import", "cdd-cesm", shared / "cdd-cesm-full-size", "--out", data) == 0
    recipe.write_text(
        f'extends = "{RECIPES / name}.toml"\nepochs = 1\nbatch_size = 2\npretrained = false'
    )
    assert cemtrain("train", recipe, "--data", data, "--out", tmp_path / "run") == 0
    run = Run.open(tmp_path / "run")
    assert (run.record.recipe.channels, run.checkpoint()["epoch"]) == (("LE", "REC"), 1)
