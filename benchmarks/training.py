"""Images per second in training, against release 0.3.1, with each release's own recipes.

python -m benchmarks.training [--float32] [--rounds N] [RECIPE...]

The two releases take turns, each in a process of its own. A figure is the one that `cemtrain train`
gives for its second epoch, which covers drawing, augmenting and every part of a step.
"""

import argparse
import csv
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch

from cemnode.phantom.anatomy import Lesion, draw_breast
from cemtrain.data.dataset import Case, CaseSet

ROOT = Path(__file__).parents[1]
RELEASE = "64327bd"
RECIPES = ("detector", "bpe", "site-detector", "site-bpe")
VIEWS = 960 if torch.cuda.is_available() else 48  # whole batches of every recipe
TRAINER = """
import json, logging, sys, torch
from cemtrain.cli import main

logging.disable(logging.INFO)
if "--float32" in sys.argv:
    torch.cpu._is_avx512_bf16_supported = lambda: False
for line in sys.stdin:
    print(main(json.loads(line)), flush=True)
"""


def write_phantoms(folder):
    """A data set in which every other breast has a cancer, in both of its views."""
    random = np.random.default_rng(0)
    cases = []
    for lesions, pathology in (([], "normal"), ([Lesion("L")], "malignant")):
        anatomy = draw_breast(0, 0, lesions, random)
        grey = (anatomy.recombined + random.normal(0, 5, anatomy.inside.shape)) * anatomy.inside
        cv2.imwrite(str(folder / f"{pathology}.png"), grey.clip(0, 255).astype("u1"))
        boxes = [np.multiply(box, grey.shape[::-1] * 2) for box in anatomy.lesion_boxes]
        cases += [
            Case(
                name=f"{pathology}-{number}",
                patient=len(cases) + number // 2,
                side="L",
                view=("CC", "MLO")[number % 2],
                fold=0,
                scanner="phantom",
                pathology=pathology,
                biopsied=False,
                outlines=[[(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for x0, y0, x1, y1 in boxes],
                bpe_readings=[0],
                recombined=f"{pathology}.png",
                low_energy=None,
            )
            for number in range(VIEWS // 2)
        ]
    CaseSet(folder, cases).save()


@contextmanager
def trainer(source, data, options):
    """A function that trains a recipe with the code in `source`, and gives its speed."""
    environment = os.environ | {"PYTHONPATH": f"{source}{os.pathsep}{source / 'training'}"}
    command = [sys.executable, "-c", TRAINER, *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def speed(name):
        folder = Path(tempfile.mkdtemp(dir=data))
        recipe = shutil.copytree(source / "training/recipes", folder / "recipes") / f"{name}.toml"
        recipe.write_text(
            re.sub(r"epochs = \d+", "epochs = 2\npretrained = false", recipe.read_text())
        )
        arguments = ["train", recipe, "--data", data, "--out", folder / "run"]
        if name.startswith("site-"):
            arguments += ["--start-from", "released"]
        print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
        assert process.stdout.readline().strip() == "0"
        with (folder / "run/curves.csv").open() as file:
            return float(list(csv.DictReader(file))[-1]["images_per_second"])

    with subprocess.Popen(command, cwd=data, env=environment, **pipes) as process:
        yield speed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--float32", action="store_true", help="as on a CPU without bfloat16")
    arguments = parser.parse_args()
    options = ["--float32"] if arguments.float32 else []
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        write_phantoms(Path(data))
        with trainer(Path(release), data, options) as old, trainer(ROOT, data, options) as new:
            print("| Images per second | 0.3.1 | Now | Ratio |\n|---|---|---|---|")
            for name in arguments.recipes:
                rounds = [(old(name), new(name)) for _ in range(arguments.rounds)]
                then, now = map(statistics.median, zip(*rounds, strict=True))
                print(f"| `{name}` | {then:.1f} | {now:.1f} | {now / then:.1f} |", flush=True)


if __name__ == "__main__":
    main()
