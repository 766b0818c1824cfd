"""Score bundles as users run them: cases become DICOM files and go through `cemnode analyze`."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset as DicomDataset

from cemnode.analysis.models import Models
from cemnode.analysis.results import BPE_LEVELS, StudyResult, ViewResult
from cemnode.imaging.frame import Picture
from cemnode.phantom.mammogram import Exposure, mammogram
from cemnode.phantom.study import write_study
from cemnode.study.roles import Role
from cemtrain.dataset import Case, Dataset
from cemtrain.errors import DataError
from cemtrain.lesions import lesion_boxes
from cemtrain.pictures import read_pictures
from cemtrain.predictions import Detection, Grading

DETECTOR_SHAPE = (2850, 2394)
USUAL_CROP_SHAPE = (2350, 1310)  # the mean of CDD-CESM's originals
PATIENTS_PER_BATCH = 16  # bounds the disk space taken by DICOM files


def predict(
    dataset: Dataset, fold: int, bundles: dict[str, Path]
) -> tuple[list[Detection], list[Grading]]:
    """`bundles` holds the `[models]` settings that differ from the released ones."""
    cases = dataset.fold(fold)
    models = Models.load(bundles.get("detector"), bundles.get("bpe"))
    for manifest in (models.detector.manifest, models.classifier.manifest):
        if manifest.measured.get("weights_held_out_fold") != fold:
            raise DataError(
                f"{manifest.name} did not hold out fold {fold}; its score would flatter"
            )
    paired = Role.LOW_ENERGY in models.channels
    cases = sorted((c for c in cases if c.low_energy or not paired), key=lambda c: c.patient)
    patients = [list(own) for _, own in groupby(cases, key=lambda case: case.patient)]
    outcomes = []
    for start in range(0, len(patients), PATIENTS_PER_BATCH):
        batch = [case for own in patients[start : start + PATIENTS_PER_BATCH] for case in own]
        outcomes += _analyse(dataset, batch, bundles, paired)
    return [detection for detection, _ in outcomes], [grading for _, grading in outcomes]


def as_dicom(
    case: Case, picture: Picture, role: Role
) -> tuple[DicomDataset, np.ndarray, np.ndarray]:
    """The crop on a full detector, with the scale and offset from picture to stored coordinates."""
    rows, columns = picture.shape
    if rows == columns:  # a reduced copy, stretched square
        rows, columns = USUAL_CROP_SHAPE
    canvas = np.zeros((max(DETECTOR_SHAPE[0], rows), max(DETECTOR_SHAPE[1], columns)), np.uint8)
    top = (canvas.shape[0] - rows) // 2
    left = 0 if case.side == "L" else canvas.shape[1] - columns
    canvas[top : top + rows, left : left + columns] = cv2.resize(picture, (columns, rows))
    image = mammogram(
        canvas, role, Exposure(f"P{case.patient}", case.side, case.view, name=case.name)
    )
    return image, np.divide((columns, rows), picture.shape[::-1]), np.array([left, top])


def _analyse(
    dataset: Dataset, cases: Sequence[Case], bundles: dict[str, Path], paired: bool
) -> list[tuple[Detection, Grading]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, placed = Path(scratch), []
        for number, case in enumerate(cases):
            picture, low_energy = read_pictures(dataset, case, paired)
            image, scale, offset = as_dicom(case, picture, Role.RECOMBINED)
            partners = (
                [] if low_energy is None else [as_dicom(case, low_energy, Role.LOW_ENERGY)[0]]
            )
            write_study([image, *partners], folder / "dicom" / str(number))
            placed.append(
                (case, lesion_boxes(case, picture.shape), image.SOPInstanceUID, scale, offset)
            )
        views = _run_node(folder, bundles)

    outcomes = []
    for case, lesions, uid, scale, offset in placed:
        view = views.get(uid)
        findings = view.findings if view else ()
        boxes = (np.reshape([finding.box for finding in findings], (-1, 2, 2)) - offset) / scale
        scores = np.array([finding.score for finding in findings])
        grade = BPE_LEVELS.index(view.bpe.level) if view else None
        outcomes.append(
            (Detection(case, lesions, boxes.reshape(-1, 4), scores), Grading(case, grade))
        )
    return outcomes


def _run_node(folder: Path, bundles: dict[str, Path]) -> dict[str, ViewResult]:
    lines = [
        f"{key} = {json.dumps(str(path.resolve()), ensure_ascii=False)}"
        for key, path in bundles.items()
    ]
    (folder / "node.toml").write_text("\n".join(["[models]", *lines]), encoding="utf-8")
    command = [
        sys.executable,
        "-m",
        "cemnode",
        "analyze",
        "dicom",
        "--out",
        "out",
        "--config",
        "node.toml",
    ]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    results = [
        StudyResult.model_validate_json(p.read_bytes()) for p in folder.glob("out/*/result.json")
    ]
    if finished.returncode not in (0, 1) or not results:
        raise DataError(finished.stderr.strip())
    return {view.recombined_uid: view for result in results for view in result.views}
