"""What a run's folder keeps for its reader, beside the checkpoint."""

import csv
import json
import math
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from matplotlib.figure import Figure
from tensorboardX import SummaryWriter

from cemnode import __version__

VERSIONS_FILE = "versions.jsonl"
EVENTS_FOLDER = "tensorboard"
FIRST_COLUMNS = ("epoch", "loss", "learning_rate", "images_per_second")
PLOTTED = {
    "loss": "Training loss",
    "validation_loss": "Held-out log loss",
    "breast_auroc": "Held-out breast AUROC",
    "strongest_box_hits": "Held-out cancer images whose\nstrongest box is on a cancer",
    "accuracy": "Held-out accuracy",
    "balanced_accuracy": "Held-out balanced accuracy",
}


class Curves:
    """A run's figures after each epoch, as `curves.csv`, `curves.png` and TensorBoard events."""

    def __init__(self, folder: Path, rows: Sequence[dict[str, float] | list[float]]) -> None:
        """`rows` are those of a checkpoint. In one of 0.3.1, each is a list."""
        self._folder = folder
        self._events: SummaryWriter | None = None
        self.rows = [
            row if isinstance(row, dict) else dict(zip(FIRST_COLUMNS, row, strict=True))
            for row in rows
        ]

    def add(self, epoch: int, figures: Mapping[str, float]) -> None:
        """Note an epoch's figures. TensorBoard has them at once; the files, after `write`."""
        rounded = {name: float(f"{value:.5g}") for name, value in figures.items()}
        self.rows.append({"epoch": epoch} | rounded)
        if self._events is None:
            # Purging hides the epochs that an interrupted run had not saved, and now repeats.
            self._events = SummaryWriter(str(self._folder / EVENTS_FOLDER), purge_step=epoch)
        for name, value in rounded.items():
            if math.isfinite(value):
                self._events.add_scalar(name, value, epoch)
        self._events.flush()

    def write(self) -> None:
        """Write `curves.csv` and `curves.png`."""
        columns = list(dict.fromkeys([*FIRST_COLUMNS, *self.rows[-1]]))
        with (self._folder / "curves.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(self.rows)
        names = [name for name in PLOTTED if name in columns]
        figure = Figure((4 * len(names), 3.5), layout="constrained")
        for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
            values = [row.get(name, math.nan) for row in self.rows]
            axes.plot([row["epoch"] for row in self.rows], values, marker=".")
            axes.set(xlabel="Epoch", ylabel=PLOTTED[name])
            axes.locator_params("x", integer=True)
        figure.savefig(self._folder / "curves.png")

    def close(self) -> None:
        """End the file of events."""
        if self._events:
            self._events.close()


def note_versions(folder: Path, first_epoch: int, processes: int) -> None:
    """Add a line to `versions.jsonl`. A run may be resumed on another machine."""
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    line = {"first_epoch": first_epoch, "device": device, "processes": processes}
    line |= {"cemnode": __version__, "python": platform.python_version()}
    line |= {name: version(name) for name in ("torch", "torchvision", "timm", "numpy")}
    with (folder / VERSIONS_FILE).open("a") as file:
        print(json.dumps(line), file=file)
