"""Score bundles as users run them: cases become DICOM files and go through `cemnode analyze`."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import tomli_w

from cemnode.analysis.models import Models
from cemnode.analysis.results import StudyResult, ViewResult
from cemnode.imaging.frame import Shape
from cemnode.phantom.study import write_study
from cemnode.study.roles import Role
from cemtrain.data.conditions import USUAL
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.pictures import read_pictures
from cemtrain.errors import DataError
from cemtrain.evaluate.predictions import Detection, Grading

PATIENTS_PER_BATCH = 16  # bounds the disk space taken by DICOM files


def predict(
    dataset: CaseSet, cases: Sequence[Case], models: Models, bundles: Mapping[str, Path]
) -> tuple[list[Detection], list[Grading]]:
    """Each case's detection and grading. `bundles` holds the `[models]` settings of `models`."""
    paired = Role.LOW_ENERGY in models.channels
    cases = sorted((c for c in cases if c.low_energy or not paired), key=lambda c: c.patient)
    patients = [list(own) for _, own in groupby(cases, key=lambda case: case.patient)]
    outcomes = []
    for start in range(0, len(patients), PATIENTS_PER_BATCH):
        batch = [case for own in patients[start : start + PATIENTS_PER_BATCH] for case in own]
        outcomes += _analyse(dataset, batch, bundles, paired)
    threshold = models.detector.manifest.threshold
    detections = [replace(detection, threshold=threshold) for detection, _ in outcomes]
    return detections, [grading for _, grading in outcomes]


def _analyse(
    dataset: CaseSet, cases: Sequence[Case], bundles: Mapping[str, Path], paired: bool
) -> list[tuple[Detection, Grading]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        placed = []
        for number, case in enumerate(cases):
            picture, low_energy = read_pictures(dataset, case, paired)
            images = USUAL.images(case, picture, low_energy)
            write_study(images, folder / "dicom" / str(number))
            placed.append((case, picture.shape, images[0].SOPInstanceUID))
        views = _run_node(folder, bundles)

    outcomes = []
    for case, shape, uid in placed:
        view = views.get(uid)
        detection = _detection(case, shape, view) if view else Detection.refused(case, shape)
        outcomes.append((detection, Grading(case, view.bpe if view else None)))
    return outcomes


def _detection(case: Case, shape: Shape, view: ViewResult) -> Detection:
    def in_picture(points: object) -> np.ndarray:
        return USUAL.points_to_picture(np.array(points).reshape(-1, 2), case, shape)

    boxes = in_picture([finding.box for finding in view.findings]).reshape(-1, 4)
    scores = np.array([finding.score for finding in view.findings])
    outlines = [list(map(in_picture, finding.outline or ())) for finding in view.findings]
    return Detection(case, shape, boxes, scores, outlines=outlines if any(outlines) else ())


def _run_node(folder: Path, bundles: Mapping[str, Path]) -> dict[str, ViewResult]:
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
