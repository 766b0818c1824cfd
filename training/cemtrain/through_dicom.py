"""Score bundles as users run them: cases become DICOM files and go through `cemnode analyze`."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import tomli_w

from cemnode.analysis.models import Models
from cemnode.analysis.results import StudyResult, ViewResult
from cemnode.phantom.study import write_study
from cemnode.study.roles import Role
from cemtrain.conditions import USUAL
from cemtrain.dataset import Case, Dataset
from cemtrain.errors import DataError
from cemtrain.lesions import lesion_boxes
from cemtrain.pictures import read_pictures
from cemtrain.predictions import Detection, Grading

PATIENTS_PER_BATCH = 16  # bounds the disk space taken by DICOM files


def predict(
    dataset: Dataset, cases: Sequence[Case], models: Models, bundles: dict[str, Path]
) -> tuple[list[Detection], list[Grading]]:
    """`bundles` holds the `[models]` settings that give `models`."""
    paired = Role.LOW_ENERGY in models.channels
    cases = sorted((c for c in cases if c.low_energy or not paired), key=lambda c: c.patient)
    patients = [list(own) for _, own in groupby(cases, key=lambda case: case.patient)]
    outcomes = []
    for start in range(0, len(patients), PATIENTS_PER_BATCH):
        batch = [case for own in patients[start : start + PATIENTS_PER_BATCH] for case in own]
        outcomes += _analyse(dataset, batch, bundles, paired)
    return [detection for detection, _ in outcomes], [grading for _, grading in outcomes]


def _analyse(
    dataset: Dataset, cases: Sequence[Case], bundles: dict[str, Path], paired: bool
) -> list[tuple[Detection, Grading]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, placed = Path(scratch), []
        for number, case in enumerate(cases):
            picture, low_energy = read_pictures(dataset, case, paired)
            images = USUAL.images(case, picture, low_energy)
            write_study(images, folder / "dicom" / str(number))
            placed.append((case, picture.shape, images[0].SOPInstanceUID))
        views = _run_node(folder, bundles)

    outcomes = []
    for case, shape, uid in placed:
        view = views.get(uid)
        findings = view.findings if view else ()
        boxes = USUAL.boxes_to_picture(np.array([each.box for each in findings]), case, shape)
        scores = np.array([finding.score for finding in findings])
        detection = Detection(case, lesion_boxes(case, shape), boxes, scores)
        outcomes.append((detection, Grading(case, view.bpe if view else None)))
    return outcomes


def _run_node(folder: Path, bundles: dict[str, Path]) -> dict[str, ViewResult]:
    models = {key: str(path.resolve()) for key, path in bundles.items()}
    (folder / "node.toml").write_text(tomli_w.dumps({"models": models}), encoding="utf-8")
    command = [sys.executable, "-m", "cemnode", "analyze", "dicom", "--results-only"]
    command += ["--out", "out", "--config", "node.toml"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    results = [
        StudyResult.model_validate_json(p.read_bytes()) for p in folder.glob("out/*/result.json")
    ]
    if finished.returncode not in (0, 1) or not results:
        raise DataError(finished.stderr.strip())
    return {view.recombined_uid: view for result in results for view in result.views}
