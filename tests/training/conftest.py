import csv
import json

import cv2
import numpy as np
import openpyxl
import pytest

from cemnode.phantom.anatomy import Lesion, draw_breast
from cemnode.phantom.study import Phantom, simulate_study, write_study
from cemnode.study.position import Position
from cemtrain.data.cdd_cesm import PATHOLOGY
from tests.support.images import LE, REC, changed
from tests.training.commands import cemtrain

COLUMNS = [
    "Image_name",
    "Patient_ID",
    "Side",
    "Type",
    "BIRADS",
    "View",
    "Machine",
    PATHOLOGY,
    "Findings",
]


@pytest.fixture(scope="session")
def download(tmp_path_factory):
    """Sixteen phantom patients in the layout of CDD-CESM, with its trailing spaces."""
    folder = tmp_path_factory.mktemp("download")
    (pictures := folder / "Subtracted images of CDD-CESM").mkdir()
    workbook, random = openpyxl.Workbook(), np.random.default_rng(0)
    workbook.active.append(COLUMNS)
    outlines = [["#filename", "region_shape_attributes"]]
    folds, grades = [["Patient_ID", "fold"]], [["Image_name", "reading_1", "reading_2"]]
    for patient in range(16):
        name, malignant = f"P{patient}_L_CM_CC", patient % 2
        lesions = [Lesion("L", 40, height=random.uniform(-0.3, 0.3))] * malignant
        anatomy = draw_breast(0, 3 * (patient // 2 % 2), lesions, random)
        picture = (anatomy.recombined * anatomy.inside).clip(0, 255).astype(np.uint8)
        cv2.imwrite(str(pictures / f"{name} .jpg"), picture)
        low_energy = (anatomy.low_energy * anatomy.inside).clip(0, 255).astype(np.uint8)
        cv2.imwrite(str(folder / f"P{patient}_L_DM_CC.jpg"), low_energy[8:, :-10])
        birads, pathology = ("5$2", "Malignant") if malignant else (1, "Normal")
        findings = "Enhancing mass" if malignant else "No mass or non mass enhancement"
        workbook.active.append(
            [f"{name} ", patient, "L", "CESM", birads, "CC", 1, pathology, findings]
        )
        for box in anatomy.lesion_boxes:
            x0, y0, x1, y1 = np.multiply(box, picture.shape[::-1] * 2)
            circle = {
                "name": "circle",
                "cx": (x0 + x1) / 2,
                "cy": (y0 + y1) / 2,
                "r": (x1 - x0) / 2,
            }
            for shape in (circle, {"name": "point", "cx": 1, "cy": 1}):
                outlines.append([f"{name}.jpg", json.dumps(shape)])
        folds.append([patient, int(patient < 12)])
        grades.append([name, *[("minimal", "marked")[patient // 2 % 2]] * 2])
    workbook.save(folder / "Radiology-manual-annotations.xlsx")
    tables = {"Radiology_hand_drawn_segmentations_v2": outlines, "folds": folds, "grades": grades}
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder


@pytest.fixture(scope="session")
def data(download, tmp_path_factory):
    out = tmp_path_factory.mktemp("data")
    tables = ["--folds", download / "folds.csv", "--grades", download / "grades.csv"]
    assert cemtrain("import", "cdd-cesm", download, "--out", out, *tables) == 0
    return out


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """A site's DICOM folder of 24 phantom patients, and the truth for each REC image by its UID."""
    folder, random, truth = tmp_path_factory.mktemp("archive"), np.random.default_rng(1), {}
    for seed in range(24):
        grade, side = ("minimal", "marked")[seed // 2 % 2], "LR"[seed // 4 % 2]
        lesions = (Lesion(side, 40, height=random.uniform(-0.3, 0.3)),) * (seed % 2)
        phantom = Phantom(
            seed,
            grade,
            lesions,
            positions=(Position(side, "CC"),),
            roles=(LE, REC),
            shape=(356, 300),
        )
        named = {"PatientID": f"00{7100 + seed}", "PatientName": f"Secret^{seed}"}
        images = [changed(image, **named) for image in simulate_study(phantom)]
        write_study(images, folder / f"Secret {seed}")
        truth[images[1].SOPInstanceUID] = grade, phantom.lesion_boxes(phantom.positions[0])
    return folder, truth


@pytest.fixture(scope="session")
def site(archive, tmp_path_factory):
    """The imported data set, beside its key."""
    (source, truth), folder = archive, tmp_path_factory.mktemp("site")
    assert cemtrain("template", source, "--out", folder / "labels.xlsx") == 0
    workbook = openpyxl.load_workbook(folder / "labels.xlsx")
    for row in workbook.active.iter_rows(min_row=2):
        grade, boxes = truth[row[5].value]
        values = ["Malignant" if boxes else "normal", *(boxes[0] if boxes else [None] * 4), grade]
        for cell, value in zip(row[6:], values, strict=False):
            cell.value = value
    workbook.save(folder / "labels.xlsx")
    options = ["--labels", folder / "labels.xlsx", "--out", folder / "data", "--folds", 3]
    assert cemtrain("import", "dicom", source, *options) == 0
    return folder / "data"
