import json
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
import torch

from cemnode.errors import ConfigError
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet
from cemtrain.data.samples import prepare
from cemtrain.engine import train
from cemtrain.engine.recipe import named_recipes, read_recipe
from cemtrain.engine.run import Run
from cemtrain.models.build import build_network
from tests.training.commands import RECIPES, cemtrain, small_recipe

EVERY_AUGMENTATION = (
    "[augmentation]\npaste = 0.5\nenhancement = 0.2\nartefacts = 0.2\ndose = 0.5\nperipheral = 0.5"
)
EVERY_LOSS = "loss = { per_lesion = 1, breast = 1, descriptors = 1 }"


def test_the_released_recipes_are_valid():
    assert {read_recipe(path).task for path in RECIPES.rglob("*.toml")} == {"detection", "bpe"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "nowhere.toml"', "nowhere.toml is no file, nor one of .*site-bpe"),
        ('extends = "own.toml"', "extends itself"),
        ('extends = "bpe.toml"\nloss = { steadiness = 1 }', "looks at the readings"),
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text, message):
    small_recipe(tmp_path, "bpe", 1)
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_recipe(tmp_path / "own.toml")


@pytest.mark.parametrize("name", ["detector", "detector-teacher-convnext", "detector-teacher-dino"])
def test_the_released_backbones_give_a_box_per_cell(name):
    small = {"pretrained": False, "shape": (96, 64)}
    network = build_network(read_recipe(RECIPES / f"{name}.toml").model_copy(update=small))
    assert network.eval()(torch.zeros(1, 1, 96, 64))[0].shape == (1, 12 * 8, 4)


def test_a_sites_recipe_extends_any_other_by_name(tmp_path, capsys):
    for name, path in named_recipes().items():
        own = tmp_path / path.name  # even under the same file name
        own.write_text(f'extends = "{name}"\nseed = 7')
        assert read_recipe(own) == read_recipe(path).model_copy(update={"seed": 7})
        own.unlink()
    assert cemtrain("recipes", "site-detector") == 0
    (tmp_path / "printed.toml").write_text(capsys.readouterr().out)
    assert read_recipe(tmp_path / "printed.toml") == read_recipe(Path("site-detector"))


@pytest.mark.parametrize("task", ["detection", "bpe"])
@pytest.mark.parametrize("backbone", ["densenet121", "swin_tiny_patch4_window7_224", "vgg11"])
def test_backbones_of_other_makes_give_the_outputs_of_a_bundle(tmp_path, task, backbone):
    recipe = read_recipe(small_recipe(tmp_path, task, 1)).model_copy(update={"backbone": backbone})
    with torch.device("meta"):
        first, second, *_ = build_network(recipe).eval()(torch.zeros(1, 1, 96, 64))
    expected = [(1, 4), (1, 4, 3, 2)] if task == "bpe" else [(1, 96, 4), (1, 96, 2)]
    assert [first.shape, second.shape] == expected


def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "SECONDS_BETWEEN_SAVES", 0)
    recipe = small_recipe(
        tmp_path,
        "detection",
        2,
        f"averaging = 0.9\n{EVERY_LOSS}\n{EVERY_AUGMENTATION}\nfurther_foci = 0.5",
    )
    command = ["train", recipe, "--data", data, "--out"]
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


def test_a_fine_tuning_can_end_half_way_back_to_its_first_weights(data, tmp_path):
    def trained(name, extra, *options):
        recipe = small_recipe(tmp_path, "bpe", 1, extra, name)
        return cemtrain("train", recipe, "--data", data, "--out", tmp_path / name, *options)

    start = ["--start-from", tmp_path / "first"]
    assert trained("half", "interpolation = 0.5") == 2
    assert trained("first", "") == trained("whole", "", *start) == 0
    assert trained("half", "interpolation = 0.5", *start) == 0
    first, whole, half = (
        Run.open(tmp_path / name).checkpoint()["network"]["linear.weight"]
        for name in ("first", "whole", "half")
    )
    assert not torch.allclose(first, whole)
    torch.testing.assert_close(half, (first + whole) / 2)


@pytest.mark.parametrize(
    "fault",
    [
        ("pretrained = false", 'pretrained = false\nfrozen = ["nothing"]'),
        ("batch_size = 4", "batch_size = 400"),
        ("test_resnet", "test_resnot"),
    ],
)
def test_a_start_that_failed_does_not_block_the_corrected_recipe(data, tmp_path, fault):
    recipe = small_recipe(tmp_path, "bpe", 1)
    (wrong := tmp_path / "wrong.toml").write_text(recipe.read_text().replace(*fault))
    places = ["--data", data, "--out", tmp_path / "run"]
    assert cemtrain("train", wrong, *places) == 2
    assert cemtrain("train", recipe, *places) == 0
    assert cemtrain("train", wrong, *places) == 2
    assert Run.open(tmp_path / "run").record.recipe == read_recipe(recipe)


def test_train_export_and_evaluate_through_dicom(data, tmp_path):
    for task in ("detection", "bpe"):
        run, recipe = (
            tmp_path / f"{task}-run",
            small_recipe(tmp_path, task, 40, EVERY_LOSS if task == "detection" else ""),
        )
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
    page = (tmp_path / "report" / "report.html").read_text()
    assert page.split("<h2>")[1].startswith("What the node would have reported")
    assert 'alt="Grad-CAM of rightly graded images"' in page
    assert results["detection"]["breast_auroc"]["value"] == 1
    assert results["detection"]["aufroc_0.3"]["value"] > 0.4
    assert results["detection"]["outline_dice"]["value"] > 0.5
    assert results["bpe"]["kappa_all_images"]["value"] > 0.4
    assert cemtrain("evaluate", *options, "--fold", 1) == 2

    stress = ["evaluate", "--data", data, "--out", tmp_path, "--stress", "--runs"]
    assert cemtrain(*stress, tmp_path / "detection-run") == 0
    table = json.loads((tmp_path / "results.json").read_text())["stress"]
    assert table["Usual"]["Breast AUROC"] == table["Pixel spacing 0.07 mm"]["Breast AUROC"] == 1
    assert cemtrain(*stress, tmp_path / "bpe-run") == 0
    table = json.loads((tmp_path / "results.json").read_text())["stress"]
    assert table["Adding BPE in a bounded gland of 24 grey levels"]["Mean rise in grades"] > 0.2
    assert table["Window 0.55 times as wide"]["Share with another grade"] == 0
    assert table["Pasting a mass"]["Images"] == 2


def test_the_commands_on_a_card_give_its_weights_again(data, tmp_path, monkeypatch):
    def trained(name, *options, fold=0, epochs=1):
        recipe = small_recipe(tmp_path, "bpe", epochs, EVERY_AUGMENTATION, name)
        places = ["--data", data, "--out", tmp_path / name, "--hold-out", fold]
        return cemtrain("train", recipe, *places, *options)

    sources = ["--teachers", tmp_path / "teacher", "--start-from", tmp_path / "start"]
    assert trained("teacher") == trained("start", epochs=2) == trained("plain") == 0
    assert trained("leaky", *sources, fold=1) == 2
    assert trained("student", *sources) == 0
    naming, bundle = ["--name", "a", "--version", 1], tmp_path / "bundle"
    assert cemtrain("export", tmp_path / "student", "--data", data, "--out", bundle, *naming) == 0

    commands = (bundle / "README.md").read_text().split("```")[1].splitlines()[2:]
    (bundle / "data").symlink_to(data)
    monkeypatch.chdir(bundle)
    # The shell expands each command, and waits while this process runs it.
    script = "\n".join([r"""cemtrain() { printf '%s\t' "$@"; echo; read -r ran; }""", *commands])
    with Popen(["sh", "-ec", script], stdin=PIPE, stdout=PIPE, text=True) as shell:
        for line in shell.stdout:
            assert cemtrain(*line.split("\t")[:-1]) == 0
            print(file=shell.stdin, flush=True)
    student, again, plain = (
        Run.open(run).checkpoint()["network"]["linear.weight"]
        for run in (tmp_path / "student", bundle / "runs" / "recipe-1-0", tmp_path / "plain")
    )
    torch.testing.assert_close(student, again)
    assert not torch.allclose(student, plain)
    assert (bundle / "bundle" / "manifest.json").exists()

    command = ["export", tmp_path / "student", "--validate-with", tmp_path / "plain", *naming]
    command += ["--data", data, "--out", tmp_path / "other", "--intensity", "window_from_baseline"]
    assert cemtrain(*command) == 2
    assert cemtrain(*command, "--stand-ins") == 0
    card = (tmp_path / "other" / "README.md").read_text()
    assert "The figures describe the stand-ins" in card
    assert "train stand-in-recipe-1.toml" in card
    assert "--intensity window_from_baseline --stand-ins" in card


def test_a_distilled_detector_follows_its_teacher(data, tmp_path):
    recipe = read_recipe(small_recipe(tmp_path, "detection", 1))
    dataset = CaseSet.load(data)
    batch = Batch.of([prepare(dataset, case, recipe) for case in dataset.cases[:2]])
    batch = batch.take(torch.arange(2))
    student, doubter, believer = (build_network(recipe).eval() for _ in range(3))
    doubter.to_maps[-1].bias.data.fill_(-9)
    believer.to_maps[-1].bias.data.fill_(4)
    pulls = [
        torch.autograd.grad(student.loss(batch, [teacher]), student.to_maps[-1].bias)[0][0]
        for teacher in (doubter, believer)
    ]
    assert pulls[0] > 0 > pulls[1]
