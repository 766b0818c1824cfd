"""Label sheets as people save them."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.config.evaluation import EvaluationSettings
from cemnode.evaluation.sheets.grids import SheetError
from cemnode.evaluation.sheets.options import SheetOptions
from cemnode.phantom.study import write_study
from cemtrain.data.dataset import CaseSet
from cemtrain.data.labels.from_sheets import add_sheet
from cemtrain.data.labels.statements import Statements
from cemtrain.data.site.archive import read_archive
from cemtrain.data.site.template import write_template
from cemtrain.errors import DataError
from tests.support.images import REC, changed, tiny
from tests.training.commands import cemtrain

VIEWS = [
    ("007", "0102", "L", "CC"),
    ("007", "0102", "L", "MLO"),
    ("007", "0201", "R", "CC"),
    ("=A1", "0305", "R", "CC"),
    ("B", "0401", "L", "CC"),
    ("B", "0401", "R", "CC"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the pathology, grades and boxes of each of `VIEWS` by its index, and the problems."""
    folder = tmp_path_factory.mktemp("sheets")
    images = []
    for number, (patient, day, side, view) in enumerate(VIEWS):
        study = {
            "StudyInstanceUID": f"1.1{day}",
            "AccessionNumber": f"A{day}",
            "StudyDate": f"2025{day}",
        }
        image = tiny(REC, side, view, PatientID=patient, SOPInstanceUID=f"1.2.{number}", **study)
        images.append(changed(image, Rows=2000, Columns=1000))
    write_study(images, folder / "archive")
    views = read_archive(folder / "archive", []).views

    def stated(text, grades_from=None, renamed=()):
        (path := folder / "labels.csv").write_text(text)
        statements = Statements()
        options = SheetOptions(dict(renamed))
        add_sheet(statements, path, views, options, EvaluationSettings(), grades_from)
        statements.check()
        return statements

    def read(*sheet, **options):
        statements = stated(*sheet, **options)
        said = {
            int(found.header.uid[-1]): (
                labels.pathology,
                labels.grades,
                [(*each.points[0], *each.points[2]) for each in labels.outlines],
            )
            for found, labels in statements.usable.items()
        }
        return said, statements.problems

    read.views = views
    read.stated = stated
    return read


def pathologies(result):
    said, problems = result
    return problems or {view: pathology for view, (pathology, _, _) in said.items()}


@given(
    separator=st.sampled_from(";\t|"),
    title=st.sampled_from(["", "Labels 2025\n\n"]),
    patient=st.sampled_from(["007", "7", " 7.0 "]),
    day=st.sampled_from(
        ["20250305", "2025-03-05 00:00:00", "5.3.2025", "03/05/25", "5-Mar-25", "45721"]
    ),
    side=st.sampled_from(["L", "left", "LEFT "]),
    mild=st.sampled_from(["Mild", "MILD ", "2", "2,0", "II"]),
    x=st.sampled_from(["10.5", "10,5", "10,50", "1.05E+01"]),
)
def test_every_spelling_gives_the_clean_result(read, separator, title, patient, day, side, mild, x):
    rows = [
        "Patient ID;AccessionNumber;Study date;Laterality;View;Pathology;x0;y0;x1;y1;BPE A;BPE B",
        f"{patient};a0102;;{side};;Malignant;;;;;{mild};4",
        ";;;;;;;;;;;",
        f"{patient};A0102;;{side};cc;;{x};20;300;400;;",
        f"'=A1;;{day};;;normal",
    ]
    assert read(title + "\n".join(rows).replace(";", separator)) == (
        {
            0: ("malignant", {"A": 1, "B": 3}, [(10.5, 20, 300, 400)]),
            1: ("malignant", {"A": 1, "B": 3}, []),
            3: ("normal", {}, []),
        },
        [],
    )


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("xmin,ymin,xmax,ymax", "10,20,110,220"),
        ("x,y,width,height", "10,20,100,200"),
        ("bbox_x,bbox_y,bbox_w,bbox_h", "10,20,100,200"),
        ("x1,y1,x2,y2", "10,20,110,220"),
        ("left,top,right,bottom", "10,20,110,220"),
        ("Left,Top,Width,Height", "10,20,100,200"),
        ("x_center,y_center,w,h", "60,120,100,200"),
        ("width,height,x min,y min,x max,y max", "1000,2000,10,20,110,220"),
    ],
)
def test_box_spellings(read, headings, cells):
    said = read(f"image_uid,label,{headings}\n1.2.0,IDC,{cells}")
    assert said == ({0: ("malignant", {}, [(10, 20, 110, 220)])}, [])


@pytest.mark.parametrize(
    "headings",
    ["BPE left,BPE right", "L BPE,R BPE", "bpeLeft,bpeRight", "BPE LCC,BPE RCC", "BPE (L),BPE (R)"],
)
def test_a_heading_with_a_side_is_about_that_breast(read, headings):
    said, _ = read(f"MRN,Breast,pathology,{headings}\nB,R,IDC,mild,marked")
    assert said == {4: (None, {"unnamed": 1}, []), 5: ("malignant", {"unnamed": 3}, [])}


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("BPE confidence", "3"),
        ("BPE reader 1 confidence", "3"),
        ("BPE G", "mild"),
        ("BPE 2023", "mild"),
        ("BPE symmetry", "yes"),
        ("BPE consensus", "mild"),
        ("BPE on MRI", "mild"),
        ("BPE prior left", "mild"),
        ("BPE linke Brust", "mild"),
        ("BPE lft", "mild"),
        ("BPE index breast", "mild"),
        ("BPE oblique", "mild"),
        ("Exclude", "yes"),
        ("bbox", "1 2 3 4"),
        ("Location", "left upper"),
    ],
)
def test_a_column_that_is_not_understood_stops_the_import(read, heading, cell):
    text = f"image_uid,BPE Ann,{heading}\n1.2.0,marked,{cell}"
    with pytest.raises(SheetError, match=f"'{heading}' might narrow or change a label"):
        read(text)
    assert read(text, renamed={heading: "ignore"})[0] == {0: (None, {"Ann": 3}, [])}


def test_two_biopsies_of_one_breast_are_no_contradiction(read):
    header = "accession,side,view,pathology,x0,y0,x1,y1\n"
    both = {0: "malignant", 1: "malignant"}
    assert pathologies(read(header + "A0102,L,,B2\nA0102,L,,B5")) == both
    assert pathologies(read(header + "A0102,L,,cyst\nA0102,L,CC,IDC,1,1,50,50")) == both
    assert pathologies(read(header + "A0102,L,,cyst\nA0102,L,,B4")) == {}
    (problem,) = pathologies(read(header + "A0102,L,,B2\nA0102,L,,B5\nA0102,L,CC,,1,1,50,50"))
    assert "which is this lesion's?" in problem


@pytest.mark.parametrize(
    ("headings", "cells", "is_biopsied"),
    [
        ("pathology", "benign", False),
        ("pathology", "radial scar", True),
        ("Histology", "fibroadenoma", True),
        ("Histology,biopsied", "fibroadenoma,no", False),
        ("Result,Procedure", "benign,core biopsy", True),
        ("Result,Procedure", "benign,follow-up", False),
    ],
)
def test_a_benign_lesion_is_biopsied_if_the_sheet_shows_it(read, headings, cells, is_biopsied):
    (labels,) = read.stated(f"MRN,side,{headings}\nB,L,{cells}").usable.values()
    assert (labels.pathology, labels.is_biopsied) == ("benign", is_biopsied)


def test_a_lesion_without_a_side_never_lands_in_both_breasts(read):
    assert "needs a side" in pathologies(read("MRN,pathology\nB,IDC"))[0]
    assert "name of a centre" in pathologies(read("MRN,site,pathology\nB,Left UOQ,normal"))[0]
    assert pathologies(read("MRN,pathology\nB,normal")) == {4: "normal", 5: "normal"}


def test_the_date_of_a_biopsy_chooses_among_studies(read):
    text = "MRN,biopsy date,pathology\n007,{},ADH"
    assert pathologies(read(text.format("2026-01-20"))) == {2: "benign"}
    assert "no view fits its outcome_date" in pathologies(read(text.format("2019-01-20")))[0]


def test_readers_do_not_depend_on_the_order_of_rows(read):
    rows = [f"1.2.{n},{name},{n % 4}" for n in range(6) for name in ("Ben", "Ann")]
    rows += ["1.2.0,ANN,0"]
    for seed in range(3):
        random.Random(seed).shuffle(rows)
        said, _ = read("\n".join(["image_uid,reader,bpe", *rows]))
        grades = [list(said[n][1].items()) for n in range(6)]
        assert grades == [[("ANN", n % 4), ("Ben", n % 4)] for n in range(6)]


def test_numeric_grades_are_never_guessed(read):
    sheet = "image_uid,bpe_1,bpe_2\n1.2.0,1,3\n"
    with pytest.raises(SheetError, match="--grades-from"):
        read(sheet)
    assert [read(sheet, first)[0][0][1]["2"] for first in (0, 1)] == [3, 2]
    assert read(sheet + "1.2.1,,0")[0][0][1] == {"1": 1, "2": 3}
    assert read(sheet, renamed={"1": "mild", "bpe:3": "minimal"})[0][0][1] == {"1": 1, "2": 0}


def test_every_bad_row_is_reported_by_its_number(read):
    rows = {
        "1.2.9,,,,benign,,,,": "no view fits its image_uid",
        ",007,,,benign,,,,": "several studies",
        ",007,01/02/2025,,benign,,,,": "may have the day or the month first",
        "1.2.0,,,R,benign,,,,": "no view fits its side",
        "1.2.1,,,,schwannoma,,,,": "expected a known term",
        "1.2.1,,,,benign,1,1,1200,50": "within 1000 by 2000",
        "1.2.1,,,,benign,1,1,50,1.200": "thousands separator",
        "1.2.1,,,,benign,1,1,50,": "a box needs two corners",
        ",007,2025-01-02,,benign,1,1,50,50": "a box is on one image",
        "1.2.4,,,,normal,,,,": None,
        "1.2.4,,,,benign,,,,": "row 11 says normal",
        "1.2.4,,,,malignant,1,1,50,50": "row 11 says normal",
        "1.2.5,,,,,1,1,50,50": "a lesion needs a pathology",
        "1.2.3,,,,benign,,,,": None,
    }
    said, problems = read(
        "\n".join(["image_uid,patient_id,study_date,side,pathology,x0,y0,x1,y1", *rows])
    )
    expected = [(number, text) for number, text in enumerate(rows.values(), 2) if text]
    for problem, (number, text) in zip(problems, expected, strict=True):
        assert problem.startswith(f"labels.csv, row {number}: ")
        assert text in problem
    assert list(said) == [3]


def test_a_template_holds_no_formula_and_overwrites_nothing(read, tmp_path):
    write_template(read.views, tmp_path / "sheet.csv")
    assert '"\'=A1"' in (tmp_path / "sheet.csv").read_text()
    with pytest.raises(DataError, match="exists already"):
        write_template(read.views, tmp_path / "sheet.csv")


def test_a_refused_view_is_kept_as_a_miss_and_leaks_are_refused(study, tmp_path, capsys):
    def of(patient, number, image, **more):
        uids = {"StudyInstanceUID": f"1.{number}", "SOPInstanceUID": f"2.{number}"}
        return changed(image, PatientID=patient, **uids, **more)

    again = of("B", 2, study[8], WindowWidth=600)
    images = [
        of("A", 1, study[8]),
        again,
        of("A", 3, study[2]),
        of("C", 4, study[5], PixelData=None),
    ]
    write_study(images, tmp_path / "archive")
    (labels := tmp_path / "labels.csv").write_text(
        "image_uid,pathology,fold\n2.1,normal,0\n2.2,normal,1\n2.3,normal,2\n2.4,malignant,0\n2.5,normal,0"
    )
    command = [
        "import",
        "dicom",
        tmp_path / "archive",
        "--labels",
        labels,
        "--out",
        tmp_path / "data",
    ]
    assert (
        cemtrain(*command)
        == cemtrain(*command, "--skip-bad-rows", "--key", tmp_path / "data" / "k")
        == 2
    )
    assert cemtrain(*command, "--skip-bad-rows") == 0
    assert [
        case.pathology for case in CaseSet.load(tmp_path / "data").cases if case.is_refused
    ] == ["malignant"]
    assert cemtrain("check", "--data", tmp_path / "data") == 2
    printed = capsys.readouterr().err
    assert "is in the folds 0 and 2" in printed
    assert printed.count("are one image") == 1
