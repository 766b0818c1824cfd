"""Lesions drawn in other tools, from their files to the data set and its contact sheet.

`drawn-elsewhere.zip` holds what OHIF 3.13.2 and dcmqi 1.5.7, which writes 3D Slicer's DICOM,
saved of `PHANTOM`, and the node's own report on it.
"""

import json
import stat
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from highdicom import seg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import dcmread
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from cemnode.api import analyze
from cemnode.evaluation.sheets.options import SheetOptions
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import Phantom, simulate_study, write_study
from cemnode.study.position import Position
from cemtrain.data.dataset import CaseSet, is_box
from cemtrain.data.drawings.coco import read_coco
from cemtrain.data.drawings.masks import read_masks
from cemtrain.data.drawings.shapes import trace_mask
from cemtrain.data.labels.from_drawings import add_archive_drawings, add_exported_drawings
from cemtrain.data.labels.statements import Statements
from cemtrain.data.site.archive import read_archive
from cemtrain.errors import DataError
from tests.support.images import LE, REC, changed
from tests.support.peers import write_config
from tests.training.commands import cemtrain

SAVED = Path(__file__).parents[1] / "support" / "drawn-elsewhere.zip"
PHANTOM = Phantom(
    seed=5,
    lesions=(Lesion("R", 40),),
    positions=(Position("R", "CC"),),
    roles=(LE, REC),
    shape=(356, 300),
    name="Drawn",
)


@pytest.fixture(scope="module")
def images():
    return simulate_study(PHANTOM)


@pytest.fixture
def folder(images, tmp_path):
    """An archive of the phantom's LE image, 01.dcm, and REC image, 02.dcm."""
    return write_study(images, tmp_path / "archive")[0].parent


def with_saved(folder, *names):
    with ZipFile(SAVED) as saved:
        return [Path(saved.extract(f"{name}.dcm", folder)) for name in names]


def gathered(folder, exported=None, **renamed):
    archive = read_archive(folder, [])
    statements = Statements()
    add_archive_drawings(statements, archive, SheetOptions(renamed))
    add_exported_drawings(statements, exported or [], archive.views, SheetOptions(renamed))
    return statements


def lesions(statements):
    """Each outline's diagnosis and the box around it, or else the problems."""
    return statements.problems or [
        (each.diagnosis, *np.rint([np.min(each.points, 0), np.max(each.points, 0)]).flat)
        for labels in statements.labels.values()
        for each in labels.outlines
    ]


def test_an_sr_that_ohif_saved(folder):
    with_saved(folder, "ohif-sr")
    statements = gathered(folder)
    assert lesions(statements) == [
        (None, 200, 160, 260, 220),  # a rectangle
        ("malignant", 196, 120, 254, 156),  # freehand, labelled IDC
        ("benign", 239, 249, 280, 270),  # an ellipse, labelled fibroadenoma
        (None, 250, 70, 270, 90),  # a circle, labelled Lesion 3
    ]
    (labels,) = statements.labels.values()
    assert [is_box(each.points) for each in labels.outlines] == [True, False, False, False]
    assert statements.left_out == {"lines and points, which enclose no lesion": 2}


def test_segmentations_that_ohif_and_dcmqi_saved(folder):
    by_dcmqi, _ = with_saved(folder, "dcmqi-seg", "ohif-seg")
    by_ohif = ("malignant", 184, 115, 267, 178)
    assert lesions(gathered(folder, Segment="malignant")) == [
        ("malignant", 200, 125, 250, 170),
        ("benign", 250, 250, 280, 270),
        by_ohif,
    ]
    mirrored = dcmread(by_dcmqi)
    plane = mirrored.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0]
    plane.ImageOrientationPatient = [-1, 0, 0, 0, 1, 0]
    mirrored.save_as(by_dcmqi)
    assert "turned or mirrored" in lesions(gathered(folder))[0]
    by_dcmqi.write_bytes(by_dcmqi.read_bytes()[:-9000])
    assert "cannot read its drawings" in lesions(gathered(folder))[0]


def test_the_nodes_marks_are_no_labels_even_after_a_viewer_saved_them(folder):
    (own,) = with_saved(folder, "node-sr")
    assert lesions(gathered(folder)) == []
    with_saved(folder, "ohif-sr-after-node")
    assert lesions(gathered(folder)) == [(None, 240, 240, 270, 270)]
    own.unlink()
    assert "is not known" in lesions(gathered(folder))[0]


def test_no_output_of_the_node_is_a_label_even_without_its_maker(folder, tmp_path):
    outputs = {"outputs": ["sr", "cad_sr", "gsps", "seg"]}
    config = write_config(tmp_path, 0, 1, destinations=outputs)
    analyze(folder, folder / "results", config=config, progress=False)
    assert gathered(folder) == Statements()
    for path in folder.glob("results/*/*.dcm"):
        changed(dcmread(path), ManufacturerModelName="").save_as(path)
    anonymous = gathered(folder)
    assert lesions(anonymous) == []
    assert anonymous.left_out["marks that a program made"] >= 2  # in the SR and the SEG


def test_only_the_last_version_of_a_report_counts(folder):
    first, second = with_saved(folder, "ohif-sr", "ohif-sr-after-node")
    later = dcmread(second)
    replaced = later.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    replaced.ReferencedSOPSequence[0].ReferencedSOPInstanceUID = dcmread(first).SOPInstanceUID
    del later.ContentSequence[-1].ContentSequence[0]
    later.save_as(second)
    assert lesions(gathered(folder)) == [(None, 240, 240, 270, 270)]


def test_coco(folder, images, tmp_path):
    names = [f"export/3fa1-{images[1].SOPInstanceUID}.png", "01.jpg", "other.png"]
    runs = [r"TdU2n0V:\OhoQ1", [71300, 30, 326, 10, 35134]]  # as pycocotools packs them, and plain
    coco = {
        "images": [
            {"id": 1, "file_name": names[0], "width": 300, "height": 356},
            {"id": 2, "file_name": names[1], "width": 150, "height": 178},
            {"id": 3, "file_name": names[2]},
        ],
        "categories": [{"id": 1, "name": "Malignant_mass"}, {"id": 2, "name": "lesion"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": [[200, 120, 250, 130, 220, 170]]},
            {"image_id": 2, "category_id": 2, "segmentation": [], "bbox": [100, 60, 25, 20]},
            {"image_id": 1, "bbox": [1, 2, 3, 4], "attributes": {"benign": True, "occluded": True}},
            *({"image_id": 1, "segmentation": {"size": [356, 300], "counts": r}} for r in runs),
        ],
    }
    (path := tmp_path / "coco.json").write_text(json.dumps(coco))
    assert lesions(gathered(folder, read_coco(path))) == [
        ("malignant", 200, 120, 250, 170),
        (None, 200, 120, 250, 160),  # on the LE image, at half size
        ("benign", 1, 2, 4, 6),
        *[(None, 200, 100, 202, 130)] * 2,
    ]
    coco["images"][1]["width"] = 178
    coco["annotations"][0]["image_id"] = 3
    coco["annotations"][2]["attributes"] = {"kind": "clip"}
    path.write_text(json.dumps(coco))
    expected = ["fits 0 views", "drawn on 178 by 178 pixels", "'kind clip' is not known"]
    for problem, text in zip(lesions(gathered(folder, read_coco(path))), expected, strict=True):
        assert text in problem
    path.write_text("[]")
    with pytest.raises(DataError, match="is no COCO file"):
        read_coco(path)


def test_masks(folder, images, tmp_path):
    (masks := tmp_path / "masks" / "benign").mkdir(parents=True)
    mask = np.zeros(PHANTOM.shape, np.uint8)
    mask[120:170, 200:250] = 255
    Image.fromarray(mask).convert("RGB").save(masks / "02_mask.png")
    Image.fromarray(mask).save(masks.parent / f"{images[1].SOPInstanceUID}_DCIS.tif")
    found = lesions(gathered(folder, read_masks(masks.parent)))
    assert found == [("malignant", 200, 120, 250, 170), ("benign", 200, 120, 250, 170)]

    mask[250:270, 250:280] = 2
    Image.fromarray(mask).save(masks / "02_mask.png")
    assert "'value 2' is not known" in lesions(gathered(folder, read_masks(masks)))[0]
    meanings = {"value 2": "ignore", "value 255": "IDC"}
    assert lesions(gathered(folder, read_masks(masks), **meanings)) == found[:1]


def test_a_segmentation_whose_frames_do_not_end_on_a_byte(images, tmp_path):
    sources = [changed(image, Rows=355, Columns=299) for image in images]
    masks = np.zeros((1, 355, 299), np.uint8)
    masks[0, 120:170, 200:250] = 1
    masks[0, 250:270, 250:280] = 2
    tissue = codes.SCT.Lesion
    segments = [
        seg.SegmentDescription(number, label, tissue, tissue, "MANUAL")
        for number, label in ((1, "ILC"), (2, "cyst"))
    ]
    uids = generate_uid(), 2, generate_uid(), 1
    drawn = seg.Segmentation(sources[1:], masks, "BINARY", segments, *uids, *"abcd")
    write_study([*sources, drawn], tmp_path)
    assert lesions(gathered(tmp_path)) == [
        ("malignant", 200, 120, 250, 170),
        ("benign", 250, 250, 280, 270),
    ]


@given(*[st.integers(0, 9)] * 2, *[st.integers(1, 10)] * 2)
def test_a_mask_is_traced_along_the_edges_of_its_pixels(x, y, width, height):
    mask = np.zeros((19, 19), bool)
    mask[y : y + height, x : x + width] = True
    (outline,) = trace_mask(mask)
    assert set(outline) == {(a, b) for a in (x, x + width) for b in (y, y + height)}


def test_outlines_reach_the_data_set_and_the_contact_sheet_says_what_became_of_them(
    folder, tmp_path, capsys
):
    with_saved(folder, "ohif-sr", "node-sr")
    data = tmp_path / "data"
    command = ["import", "dicom", folder, "--out", data]
    assert cemtrain(*command) == 2
    assert "measurement 1: a lesion needs a pathology" in capsys.readouterr().err

    header = "MRN,side,pathology,lesion type,BI-RADS,x,y,w,h\n"
    (sheet := tmp_path / "labels.csv").write_text(header + "Drawn,R,IDC,,,152,62,10,10")
    assert cemtrain(*command, "--labels", sheet, "--no-archive-drawings") == 2
    assert "row 2: its lesion lies outside the breast" in capsys.readouterr().err

    sheet.write_text(header + "Drawn,R,IDC,NME,4c")
    assert cemtrain(*command, "--labels", sheet) == 0
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    (case,) = CaseSet.load(data).cases
    assert (case.pathology, case.lesion_type, case.birads) == ("malignant", "non-mass", 4)
    assert sorted(map(is_box, case.outlines)) == [False, False, True]
    assert len(case.benign_outlines) == 1

    assert cemtrain("check", "--data", data) == 0
    page = (data / "check" / "contact-sheet.html").read_text()
    assert "Merged into one lesion: 1, 2." in page
    assert "Dropped, as benign beside a cancer: 4." in page
    assert "Left out 2 lines and points" in page
