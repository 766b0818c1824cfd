"""What a run's folder keeps for its reader, beside the checkpoint."""

import csv
import json
import math
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from matplotlib.figure import Figure

from cemnode import __version__

TRAINING_COLUMNS = ("epoch", "loss", "learning_rate", "images_per_second")
PLOTTED = {
    "loss": "Training loss",
    "validation_loss": "Held-out log loss",
    "breast_auroc": "Held-out breast AUROC",
    "strongest_box_hits": "Held-out cancer images whose\nstrongest box is on a cancer",
    "accuracy": "Held-out accuracy",
    "balanced_accuracy": "Held-out balanced accuracy",
}

Curve = list[dict[str, float]]  # a row of `curves.csv` for each epoch


def stored_curve(rows: Sequence[dict[str, float] | list[float]]) -> Curve:
    """The curve of a checkpoint. Those of 0.3.1 hold the training columns as plain lists."""
    return [
        row if isinstance(row, dict) else dict(zip(TRAINING_COLUMNS, row, strict=True))
        for row in rows
    ]


def rounded(**figures: float) -> dict[str, float]:
    """With no more digits than a reader needs."""
    return {name: float(f"{value:.4g}") for name, value in figures.items()}


def write_curves(folder: Path, curve: Curve) -> None:
    """Write `curves.csv` and `curves.png`."""
    with (folder / "curves.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(curve[-1]))
        writer.writeheader()
        writer.writerows(curve)
    names = [name for name in PLOTTED if name in curve[-1]]
    figure = Figure((4 * len(names), 3.5), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        values = [row.get(name, math.nan) for row in curve]
        axes.plot([row["epoch"] for row in curve], values, marker=".")
        axes.set(xlabel="Epoch", ylabel=PLOTTED[name])
        axes.xaxis.get_major_locator().set_params(integer=True)
    figure.savefig(folder / "curves.png")


def note_versions(folder: Path, first_epoch: int, processes: int) -> None:
    """Add a line to `versions.jsonl`. A run may be resumed on another machine."""
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    line = {"first_epoch": first_epoch, "device": device, "processes": processes}
    line |= {"cemnode": __version__, "python": platform.python_version()}
    line |= {name: version(name) for name in ("torch", "torchvision", "timm", "numpy")}
    with (folder / "versions.jsonl").open("a") as file:
        print(json.dumps(line), file=file)
