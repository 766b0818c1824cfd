"""Label sheets as people save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.evaluation.label_sheets import SheetError
from cemnode.phantom.study import write_study
from cemtrain.data.dataset import CaseSet
from cemtrain.data.site.archive import find_views
from cemtrain.data.site.labels import read_labels
from cemtrain.data.site.template import write_template
from cemtrain.errors import DataError
from tests.support.images import REC, changed, tiny
from tests.training.commands import cemtrain


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Patient 007 has two views on 2 January and one on 1 February; patient =A1 has one."""
    folder, images = tmp_path_factory.mktemp("sheets"), []
    for number, (patient, day, side, view) in enumerate(
        [
            ("007", "0102", "L", "CC"),
            ("007", "0102", "L", "MLO"),
            ("007", "0201", "R", "CC"),
            ("=A1", "0305", "R", "CC"),
        ]
    ):
        study = {
            "StudyInstanceUID": f"1.1{day}",
            "AccessionNumber": f"A{day}",
            "StudyDate": f"2025{day}",
        }
        image = tiny(REC, side, view, PatientID=patient, SOPInstanceUID=f"1.2.{number}", **study)
        images.append(changed(image, Rows=2000, Columns=1000))
    write_study(images, folder / "archive")
    views, _ = find_views(folder / "archive", [])

    def read(text, grades_from=None):
        (folder / "labels.csv").write_text(text)
        sheet = read_labels(folder / "labels.csv", views, grades_from)
        said = {
            f.header.uid[-1]: (e.pathology, e.readings, list(e.lesions))
            for f, e in sheet.labels.items()
        }
        return said, sheet.problems

    read.views = views
    return read


@given(
    separator=st.sampled_from(";\t|"),
    title=st.sampled_from(["", "Labels 2025\n\n"]),
    patient=st.sampled_from(["007", "7", " 7.0 "]),
    day=st.sampled_from(
        ["20250305", "2025-03-05 00:00:00", "5.3.2025", "03/05/25", "5-Mar-25", "45721"]
    ),
    side=st.sampled_from(["L", "left", "LEFT "]),
    mild=st.sampled_from(["Mild", "MILD ", "2", "2,0"]),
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
            "0": ("malignant", [1, 3], [(10.5, 20, 300, 400)]),
            "1": ("malignant", [1, 3], []),
            "3": ("normal", [], []),
        },
        [],
    )


def test_numeric_grades_are_never_guessed(read):
    sheet = "image_uid,reader,bpe\n1.2.0,Anna,1\n1.2.0,Ben,3\n"
    with pytest.raises(SheetError, match="--grades-from"):
        read(sheet)
    assert [read(sheet, first)[0]["0"][1] for first in (0, 1)] == [[1, 3], [0, 2]]
    assert read(sheet + "1.2.1,Ben,0")[0]["0"][1] == [1, 3]


def test_every_bad_row_is_reported_by_its_number(read):
    rows = {
        "1.2.9,,,,benign,,,,": "no view fits its image_uid",
        ",007,,,benign,,,,": "several studies",
        ",007,01/02/2025,,benign,,,,": "several studies",
        "1.2.0,,,R,benign,,,,": "no view fits its side",
        "1.2.1,,,,cancer,,,,": "expected one of",
        "1.2.1,,,,benign,1,1,1200,50": "within 1000 by 2000",
        "1.2.1,,,,benign,1,1,50,1.200": "thousands separator",
        ",007,2025-01-02,,benign,1,1,50,50": "a box is on one image",
        "1.2.2,,,,normal,,,,": None,
        "1.2.2,,,,benign,,,,": "contradicts row 10",
        "1.2.2,,,,malignant,1,1,50,50": "but row 10 says normal",
        "1.2.3,,,,benign,,,,": None,
    }
    said, problems = read(
        "\n".join(["image_uid,patient_id,study_date,side,pathology,x0,y0,x1,y1", *rows])
    )
    expected = [(number, text) for number, text in enumerate(rows.values(), 2) if text]
    for problem, (number, text) in zip(problems, expected, strict=True):
        assert problem.startswith(f"labels.csv, row {number}: ")
        assert text in problem
    assert list(said) == ["3"]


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
