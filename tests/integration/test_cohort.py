import csv

import pytest

from cemnode.api import CemnodeError, analyze
from cemnode.phantom.study import write_study
from tests.support.images import changed


def test_a_cohort_has_a_row_per_breast_and_resumes(study, tmp_path, monkeypatch):
    monkeypatch.setattr("cemnode.pipeline.batch.HEADERS_PER_TASK", 2)

    def write(uid, *images):
        named = [changed(image, StudyInstanceUID=uid, PatientID="=1+1") for image in images]
        write_study(named, tmp_path / uid)

    def written_at():
        return [(out / uid / "result.json").stat().st_mtime_ns for uid in ("1.1", "1.2", "1.3")]

    write("1.1", study[2], study[8])
    write("1.2", study[2])
    write("1.3", study[2])
    first, before = analyze(tmp_path, out := tmp_path / "out"), written_at()
    with (out / "breasts.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    said = [(row["side"], row["assessed"], row["marks"], bool(row["score"])) for row in rows[:4]]
    assert said == [
        ("R", "True", "0", True),
        ("L", "True", "1", True),
        ("R", "True", "0", True),
        ("L", "False", "", False),
    ]
    assert [row["lesions"] for row in rows[:4]] == ["0", "1", "0", ""]
    assert [row["extent_mm"] for row in rows[:4:2]] == ["", ""]
    assert float(rows[1]["extent_mm"]) == first.studies[0].lesions[0].diameter_mm
    assert (rows[0]["patient_id"], first.breasts[0].patient_id) == ("'=1+1", "=1+1")

    write("1.2", study[2], study[8])
    (out / "1.3" / "sr.dcm").unlink()
    table = out / "breasts.csv"  # as 0.3.1 headed it
    table.write_bytes(table.read_bytes().replace(b',"lesions","extent_mm"', b""))
    second = analyze(tmp_path, out)
    assert [a == b for a, b in zip(before, written_at(), strict=True)] == [True, False, False]
    assert (second.studies[0], second.breasts[3].marks, second.passed_over) == (
        first.studies[0],
        1,
        {},
    )


def test_a_folder_without_studies_is_an_error(tmp_path):
    with pytest.raises(CemnodeError, match="no DICOM study"):
        analyze(tmp_path)
