"""The minutes that each command of the tutorial takes on a site's archive.

python -m benchmarks.tutorial DATA [--views 500]

DATA is the imported CDD-CESM. Its pictures become the archive, as full-size DICOM files of 6 MB
each, and its boxes and pathology the label sheet. Only the times mean anything: the released
detector has learned from these patients.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cemnode.phantom.study import write_study
from cemnode.spreadsheet import write_csv
from cemtrain.data.conditions import Condition
from cemtrain.data.dataset import CaseSet
from cemtrain.data.lesions import lesion_boxes

NO_AIR = Condition(detector=(0, 0))  # the image is the breast's crop, which halves the archive
COMMANDS = (
    "import dicom archive --labels labels.csv --out site",
    "train site-detector --data site --start-from released --hold-out 0 --out runs/site-0",
    "evaluate --data site --runs runs/site-0 --out evaluation",
    "export runs/site-0 --data site --name our-detector --version 1 --out our-detector",
)


def write_site(dataset, views, folder):
    rows = [["image_uid", "pathology", "x0", "y0", "x1", "y1"]]
    for case in dataset.cases[:views]:
        picture = dataset.picture(case.recombined)
        (image,) = NO_AIR.images(case, picture, None)
        write_study([image], folder / "archive" / case.name)
        scale = np.divide((image.Columns, image.Rows), picture.shape[::-1]).tolist() * 2
        boxes = (lesion_boxes(case, picture.shape).clip(0, picture.shape[::-1] * 2) * scale).round()
        for box in boxes.astype(int).tolist() or [[None] * 4]:
            rows.append([image.SOPInstanceUID, case.pathology, *box])
    write_csv(folder / "labels.csv", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--views", type=int, default=500)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_site(CaseSet.load(arguments.data), arguments.views, Path(scratch))
        environment = os.environ | {"XDG_CONFIG_HOME": scratch}  # leaves the user's secret alone
        for command in COMMANDS:
            started = time.monotonic()
            subprocess.run(
                [sys.executable, "-m", "cemtrain", *command.split()],
                cwd=scratch,
                env=environment,
                stdout=subprocess.DEVNULL,
                check=True,
            )
            print(f"{command.split()[0]}: {(time.monotonic() - started) / 60:.1f} min", flush=True)


if __name__ == "__main__":
    main()
