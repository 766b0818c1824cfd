"""`outcomes import`, `export` and the evaluation's part of `patients export`."""

import csv
import json
import stat
import subprocess
import sys
from dataclasses import fields
from datetime import date

import pytest

from cemnode.api import Breast
from cemnode.cli.main import main
from cemnode.config import read_config
from cemnode.store.data_folder import open_store
from tests.support.exams import evaluating_config, keep_exam


class Site:
    def __init__(self, path, data, capsys):
        self.path, self.data, self._capsys = path, data, capsys

    def run(self, *words, status=0):
        ended = main([*map(str, words), "--config", str(self.path)])
        said = "".join(self._capsys.readouterr())
        assert ended == status, said
        return said

    def give(self, rows, *options, header="MRN,Side,Biopsy date,Pathology", status=0):
        (sheet := self.path.with_name("sheet.csv")).write_text("\n".join([header, *rows]))
        return self.run("outcomes", "import", sheet, *options, status=status)

    def outcomes(self):
        exams = self.data.exams.load(read_config(self.path).evaluation)
        return {exam.study_uid: dict(exam.outcomes) for exam in exams if exam.outcomes}

    def export(self, *options):
        self.run("export", "--out", out := self.path.with_name("out"), *options)
        return {
            path.stem: list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
            for path in out.iterdir()
        }


@pytest.fixture
def site(tmp_path, capsys, request):
    database = request.getfixturevalue("database") if "database" in request.fixturenames else ()
    path = evaluating_config(tmp_path, database)
    with open_store(read_config(path).node) as data:
        keep_exam(data, "1.2.1", patient_id="0077123", accession="ACC-1")
        keep_exam(data, "1.2.2", {"R": 0.2}, patient_id="=Q8", day=date(2025, 3, 1))
        yield Site(path, data, capsys)


def test_an_import_can_be_repeated_and_corrected(site, database):
    rows = ["77123,left,2025-01-10,IDC", "77123,L,2025-01-10,fibroadenoma", "555,R,2025-01-10,DCIS"]
    assert "3 new" in site.give(rows, "--dry-run")
    assert site.outcomes() == {}
    said = site.give(rows)
    assert "row 4: patient 555 has no kept exam" in said
    assert site.outcomes() == {"1.2.1": {"L": "malignant"}}
    assert "0 new, 3 as before" in site.give(rows)

    site.give(["0077123,L,2025-01-10,benign"])
    assert site.outcomes() == {"1.2.1": {"L": "benign"}}
    assert "--replace" in site.give(["77123,R,2025-01-10,benign"])
    site.give(["77123,R,2025-01-10,benign", "77123,L,2025-01-10,wibble"], "--replace", status=2)
    assert site.outcomes() == {"1.2.1": {"L": "benign", "R": "benign"}}
    site.give(["77123,R,2025-01-10,benign"], "--replace")
    keep_exam(site.data, "1.2.3", patient_id="00555")
    assert site.outcomes() == {"1.2.1": {"R": "benign"}, "1.2.3": {"R": "malignant"}}


def test_the_report_names_each_row_that_counts_for_no_exam(site):
    keep_exam(site.data, "1.2.3", patient_id="0077123", day=date(2026, 6, 1))
    site.data.patients.erase("00042", "me")
    rows = [
        "77123,L,,IDC",
        "77123,R,2020-01-01,IDC",
        "42,L,2025-01-10,IDC",
        "77123,,2025-01-10,IDC",
        "77123,,2026-06-01,normal",
    ]
    report = json.loads(site.give(rows, "--json", status=1))
    kinds = "several", "no_exam", "erased", "problems"
    assert [len(report[kind]) for kind in kinds] == [1] * 4
    assert all(f"row {number}" in report[kind][0] for number, kind in enumerate(kinds, 2))
    assert site.outcomes() == {"1.2.3": {"R": "normal"}}  # the undated cancer may be of its time
    assert not site.data.patients.evaluated("00042").outcomes


def test_a_row_with_an_accession_alone_goes_with_its_patient(site):
    said = site.give(["acc-1,L,DCIS", "ACC-9,L,DCIS"], header="Accession,Side,Pathology")
    assert "row 3: without a Patient ID" in said
    assert site.outcomes() == {"1.2.1": {"L": "malignant"}}
    assert "one has '0077123'" in site.run("patients", "export", "77123", status=2)
    records = json.loads(site.run("patients", "export", "0077123"))
    assert [each["diagnosis"] for each in records["outcomes"]] == ["malignant"]
    assert records["exams"][0]["breasts"]["L"]["score"] == 0.9
    site.run("patients", "erase", "0077123")
    assert "nothing of this patient" in site.run("patients", "export", "0077123", status=2)


def test_an_export_has_the_columns_of_analyze_and_names_nobody(site, database):
    site.give(["77123,L,2025-01-10,IDC"])
    tables = site.export()
    assert tables.keys() == {"studies", "breasts", "lesions", "reviews"}
    assert {each.name for each in fields(Breast)} <= tables["breasts"][0].keys()
    shown = [(b["side"], b["assessed"], b["score"], b["outcome"]) for b in tables["breasts"]]
    assert shown == [
        ("R", "True", "0.1", ""),
        ("L", "True", "0.9", "malignant"),
        ("R", "True", "0.2", ""),
        ("L", "False", "", ""),
    ]
    (lesion,) = tables["lesions"]
    assert lesion["study_instance_uid"] == tables["studies"][0]["study_instance_uid"]
    for identifier in ("1.2.1", "77123", "ACC-1", "Q8", "One 17"):
        assert identifier not in repr(tables)
    out = site.path.with_name("out")
    assert {stat.S_IMODE(path.stat().st_mode) for path in out.iterdir()} == {0o600}

    assert site.export() == tables
    site.data.exams.secret_file.write_text("1" * 64)
    assert site.export()["studies"][0]["patient_id"] != tables["studies"][0]["patient_id"]
    (study,) = site.export("--identified", "--from", "2025-02-01")["studies"]
    assert (study["study_instance_uid"], study["patient_id"]) == ("1.2.2", "'=Q8")
    assert "1 studies from 2025-02-01 to the last, identified" in site.run("audit")


def test_a_withdrawn_study_is_left_out_with_its_reason(site):
    assert "no object '1'" in site.run("studies", "exclude", "1.2.1", "--image", "1", status=2)
    assert "send it again" in site.run("studies", "reprocess", "1.2.1", status=2)
    site.run("studies", "withdraw", "1.2.1")
    tables = site.export("--to", "2025-01-31")
    (study,) = tables["studies"]
    assert (study["included"], study["left_out"], study["score"]) == ("False", "withdrawn", "")
    assert tables["breasts"] == tables["lesions"] == []


def test_listing_studies_loads_no_models_and_no_evaluation(site):
    code = f"""
import sys
from cemnode.cli.main import main
main(["studies", "list", "--config", {str(site.path)!r}])
print(*sys.modules)"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "STUDY UID" in said.stdout
    assert not {"numpy", "pydicom", "werkzeug", "cemnode.store.evaluation"} & set(
        said.stdout.split()
    )


def test_an_export_replaces_no_other_file_and_needs_the_table(site, tmp_path):
    (tmp_path / "breasts.csv").write_text("mine")
    assert "not from an earlier export" in site.run("export", "--out", tmp_path, status=2)
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["mine"]
    site.path.write_text("")
    assert "add [evaluation]" in site.run("export", "--out", tmp_path / "new", status=2)
