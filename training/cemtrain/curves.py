"""What a run's folder keeps for its reader, beside the checkpoint."""

import csv
import json
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from matplotlib.figure import Figure

from cemnode import __version__

COLUMNS = ("epoch", "loss", "learning_rate", "images_per_second")


def write_curves(folder: Path, rows: Sequence[Sequence[float]]) -> None:
    with (folder / "curves.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([row[0] for row in rows], [row[1] for row in rows], marker=".")
    axes.set(xlabel="Epoch", ylabel="Training loss")
    figure.savefig(folder / "curves.png")


def note_versions(folder: Path, first_epoch: int, processes: int) -> None:
    """One line for each sitting, since a run may be resumed elsewhere."""
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    line = {"first_epoch": first_epoch, "device": device, "processes": processes}
    line |= {"cemnode": __version__, "python": platform.python_version()}
    line |= {name: version(name) for name in ("torch", "torchvision", "timm", "numpy")}
    with (folder / "versions.jsonl").open("a") as file:
        print(json.dumps(line), file=file)
