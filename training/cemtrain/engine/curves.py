"""What a run's folder keeps for its reader, beside the checkpoint."""

import csv
import json
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch
from matplotlib.figure import Figure

from cemnode import __version__


class EpochSummary(NamedTuple):
    """One row of `curves.csv`."""

    epoch: int
    loss: float
    learning_rate: float
    images_per_second: float

    @classmethod
    def rounded(cls, epoch: int, loss: float, rate: float, speed: float) -> "EpochSummary":
        """With no more digits than a reader needs."""
        return cls(epoch, round(loss, 5), float(f"{rate:.3g}"), round(speed, 1))


def write_curves(folder: Path, rows: Sequence[EpochSummary]) -> None:
    """Write `curves.csv` and `curves.png`."""
    with (folder / "curves.csv").open("w", newline="") as file:
        csv.writer(file).writerows([EpochSummary._fields, *rows])
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([row.epoch for row in rows], [row.loss for row in rows], marker=".")
    axes.set(xlabel="Epoch", ylabel="Training loss")
    figure.savefig(folder / "curves.png")


def note_versions(folder: Path, first_epoch: int, processes: int) -> None:
    """Add a line to `versions.jsonl`. A run may be resumed on another machine."""
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    line = {"first_epoch": first_epoch, "device": device, "processes": processes}
    line |= {"cemnode": __version__, "python": platform.python_version()}
    line |= {name: version(name) for name in ("torch", "torchvision", "timm", "numpy")}
    with (folder / "versions.jsonl").open("a") as file:
        print(json.dumps(line), file=file)
