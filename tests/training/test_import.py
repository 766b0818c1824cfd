from collections import Counter

import cv2
import numpy as np
import pytest

from cemnode.evaluation.label_sheets import SheetError, read_table
from cemnode.imaging.channels import Channels
from cemnode.imaging.intensity import Intensity
from cemnode.imaging.raster import Raster
from cemtrain.data.cdd_cesm import TABLES, import_cdd_cesm
from cemtrain.data.dataset import CaseSet
from cemtrain.data.pictures import align, read_pictures
from cemtrain.errors import DataError
from cemtrain.output_folder import OutputFolder
from tests.support.images import REC
from tests.training.commands import cemtrain, small_recipe


def imported(source, out):
    return import_cdd_cesm(source, out, TABLES / "folds.csv", TABLES / "bpe-model-labelled.csv")


def test_names_labels_and_outlines(data):
    normal, malignant = CaseSet.load(data).cases[2:4]
    assert (normal.name, normal.pathology, normal.biopsied) == ("P2_L_CM_CC", "normal", False)
    assert (malignant.pathology, malignant.bpe_readings) == ("malignant", [3, 3])
    assert (len(normal.outlines), len(malignant.outlines)) == (0, 1)


def test_the_reduced_copy_is_whole_and_no_image_is_refused_or_turned_wrongly(shared, tmp_path):
    dataset, notes = imported(shared / "cdd-cesm", tmp_path)
    pathologies = Counter(case.pathology for case in dataset.cases)
    assert pathologies == {"malignant": 269, "benign": 212, "normal": 331}
    assert Counter(case.bpe_consensus for case in dataset.cases) == {0: 564, 1: 191, 2: 50, 3: 7}
    types = Counter(case.lesion_type for case in dataset.cases)
    assert (types["mass"], types["non-mass"]) == (201, 96)
    stated = Counter(item for case in dataset.cases for item in case.descriptors.items())
    assert (stated["circumscribed", True], stated["spiculated", True]) == (66, 90)
    assert (stated["mass", False], stated["no_enhancement", True]) == (96, 89)
    assert [note.split(",")[0] for note in notes] == [
        "2 rows have no picture",
        "11 images with a lesion have no outline",
    ]
    for case in dataset.cases:
        channels = Channels.cut(Raster.from_picture(dataset.picture(case.recombined)))
        (turn,) = {channels.scaled(REC, each).frame.orientation for each in Intensity}
        assert (turn.transpose, turn.mirror) == (False, case.side == "R"), case.name


def test_the_full_size_copy(shared, tmp_path):
    dataset, _ = imported(shared / "cdd-cesm-full-size", tmp_path)
    assert len(dataset.cases) == 4
    assert all(case.low_energy for case in dataset.cases)
    for case in dataset.cases:
        recombined, aligned = read_pictures(dataset, case, with_low_energy=True)
        unaligned = cv2.resize(dataset.picture(case.low_energy), recombined.shape[::-1])
        mismatch = [((low > 6) != (recombined > 6)).mean() for low in (aligned, unaligned)]
        assert mismatch[0] < mismatch[1] + 0.001, case.name
    assert max(np.max(o) for case in dataset.cases for o in case.outlines) > 512


def test_alignment_undoes_a_separate_crop(data):
    dataset = CaseSet.load(data)
    whole = dataset.picture(dataset.cases[1].recombined)[90:620, :340]
    aligned = align(whole[14:, :-12], whole)
    assert np.abs(aligned.astype(int) - whole).mean() < 1.5


@pytest.mark.parametrize(
    "text",
    [
        "Patient_ID,fold\n7,3\n",
        "\ufeffPATIENT ID;Fold\r\n\r\n7;3\r\n;\r\n",
        "Our split\t\n\nfold\tpatient_id\n 3.0\t7 \n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "folds.csv").write_text(text, encoding="utf-8", newline="")
    rows = read_table(tmp_path / "folds.csv", ["Patient_ID", "fold"])
    assert [(row.integer("Patient_ID"), row.integer("fold")) for row in rows] == [(7, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Patient_ID,fold\n\n7,three\n", "row 3: fold is 'three'"),
        ("Patient_ID,fold\n7,1\n7,2\n", "row 3: 7 is listed before with other values"),
        ("Patient,split\n", "no header row"),
    ],
)
def test_a_bad_table_is_named(download, tmp_path, text, message):
    (tmp_path / "folds.csv").write_text(text)
    with pytest.raises(SheetError, match=message):
        import_cdd_cesm(download, tmp_path, tmp_path / "folds.csv", download / "grades.csv")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("check --data {data}", "contact-sheet.html"),
        ("evaluate --data {data}", "results.json"),
        ("import cdd-cesm {download}", "cases.json"),
        ("train {recipe} --data {data}", "curves.csv"),
    ],
)
def test_no_command_replaces_a_file_of_the_users(data, download, tmp_path, capsys, command, name):
    (tmp_path / name).write_text("mine")
    places = {"data": data, "download": download, "recipe": small_recipe(tmp_path, "bpe", 1)}
    assert cemtrain(*command.format(**places).split(), "--out", tmp_path) == 2
    assert "will not replace" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


def test_a_command_replaces_its_own_files_until_somebody_edits_them(tmp_path):
    OutputFolder(tmp_path).write({"README.md": b"first"})
    OutputFolder(tmp_path).write({"README.md": b"second"})
    (tmp_path / "README.md").write_text("second, with my notes")
    with pytest.raises(DataError, match="will not replace"):
        OutputFolder(tmp_path).write({"new.txt": b"", "README.md": b"third"})
    assert not (tmp_path / "new.txt").exists()
