"""Kept exams follow their studies, before and after the DICOM files have gone."""

import json
import re
import stat
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date

import cv2
import pytest
from sqlalchemy import MetaData, select

from cemnode.cli.main import main
from cemnode.config.evaluation import EvaluationSettings
from cemnode.errors import CemnodeError
from cemnode.evaluation.exams import Grade, Pathology
from cemnode.evaluation.outcomes import KeptOutcome
from cemnode.evaluation.sheets.diagnoses import Diagnosis
from cemnode.phantom.study import DEMO, simulate_study
from cemnode.service.housekeeping import Housekeeping
from cemnode.store.evaluation.exporting import load_export
from cemnode.store.sql.tables import Request
from cemnode.study.reasons import ReasonCode
from tests.support.exams import evaluating_config
from tests.support.images import LE, REC, anew, changed, note_on, on_other_side, retaken
from tests.support.simulation import SimulatedNode, simulated_pipeline

UID = "1.2.3"
HEADER = {
    "StudyInstanceUID": UID,
    "PatientName": "Secretname^Eve",
    "PatientID": "007",
    "PatientBirthDate": "19700615",
    "AccessionNumber": "A1",
    "StudyDate": "20250614",
    "Manufacturer": "Acme",
    "ManufacturerModelName": "One",
    "DeviceSerialNumber": "17",
    "SoftwareVersions": ["2.1", "b"],
}
EVALUATION_TABLES = "exams", "exam_details", "crops", "reviews", "shadow_results", "outcomes"


@pytest.fixture(scope="module")
def images():
    """LE and REC of R CC, then of L CC."""
    phantom = replace(DEMO, shape=(356, 300), positions=DEMO.positions[::2], roles=(LE, REC))
    return [changed(image, **HEADER) for image in simulate_study(phantom)]


@pytest.fixture
def open_node(tmp_path):
    with ExitStack() as stack:

        def open_node(database=(), **tables):
            tables = {"evaluation": {}, "destinations": []} | tables
            node = SimulatedNode(tmp_path / "data", simulated_pipeline(), database, **tables)
            return stack.enter_context(closing(node))

        yield open_node


def send(node, *images):
    node.receive(*images)
    node.settle()


def exam_of(node):
    (exam,) = node.data.exams.load(EvaluationSettings())
    return exam


def crop_files(node):
    return list(node.data.exams.spool.root.glob("??/*"))


def review(node):
    shown = node.data.exams.open(UID)
    grades = {view.side: Grade(1, "2") for view in shown.views}
    node.data.reviews.grade(UID, "ann", shown.pictures, grades)
    accepted = {lesion.number: True for lesion in shown.result.lesions}
    node.data.reviews.finish(UID, "ann", shown.marks, accepted)


def import_cancer(node, patient_id="7", side="L", **fields):
    outcome = KeptOutcome(patient_id, side, Diagnosis.MALIGNANT, date(2025, 6, 20), **fields)
    return node.data.outcomes.store([outcome], "me")


def expire_files(node):
    assert node.data.retention.expire(0, True, evaluating=True) == 1


def stored_rows(node):
    with node.data.database.writer.connect() as connection:
        (schema := MetaData()).reflect(connection)
        return {name: connection.execute(select(t)).all() for name, t in schema.tables.items()}


def test_without_the_table_nothing_is_kept(open_node, images):
    node = open_node(evaluation=None)
    send(node, *images)
    rows = stored_rows(node)
    assert not any(rows[name] for name in (*EVALUATION_TABLES, "models"))
    assert not node.data.exams.spool.root.exists()
    assert node.data.retention.expire(0, True) == 0


def test_a_silent_node_keeps_the_exam_and_loses_names_and_files(open_node, images, database):
    node = open_node(database)
    node.receive(*images)
    node.analyse()
    issued = node.data.studies.result(node.data.studies.find(UID))
    assert node.data.retention.expire(0, True, evaluating=True) == 0  # the crops come first
    node.keep()
    expire_files(node)

    assert not list(node.config.node.data_dir.rglob("*.dcm"))
    assert "secretname" not in repr(stored_rows(node)).lower()
    assert "19700615" not in repr(stored_rows(node))
    exam = exam_of(node)
    assert (exam.patient_id, exam.accession, exam.day) == ("007", "A1", date(2025, 6, 14))
    assert (exam.age, exam.scanner, exam.software) == (54, "Acme One 17", "2.1, b")
    assert (exam.state, exam.version) == ("complete", 1)
    assert exam.breasts["L"].score == issued.breasts["L"].score
    assert exam.detector.threshold == node.pipeline.models.detector.manifest.threshold
    assert "cdd-cesm 1" in exam.detector.trained_on
    assert len(exam.digests) == 2
    assert exam.statistics["noise"] > 0

    opened = node.data.exams.open(UID)
    assert opened.result == issued
    assert set(opened.crops) == {(view, role) for view in ("R CC", "L CC") for role in (LE, REC)}
    for view in opened.views:
        path = opened.crops[view.label, REC]
        assert cv2.imread(str(path), cv2.IMREAD_UNCHANGED).shape == view.shape
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def test_refused_exams_are_kept_without_scores_and_other_studies_not_at_all(open_node, images):
    node = open_node()
    plain = anew(images[0], StudyInstanceUID="1.9", ImageType="ORIGINAL\\PRIMARY\\")
    send(node, images[0], plain)
    exam = exam_of(node)
    assert (exam.state, exam.breasts, exam.digests) == ("skipped", {}, ())
    assert exam.refused == (("R", ReasonCode.NO_RECOMBINED),)


def test_a_late_low_energy_image_gets_its_crop_and_a_rejected_one_loses_it(open_node, images):
    node = open_node()
    send(node, images[1])
    review(node)
    send(node, images[0])
    assert node.data.exams.open(UID).views[0].roles == [REC, LE]
    expire_files(node)
    send(node, note_on(images[0]))
    assert node.data.exams.open(UID).views[0].roles == [REC]
    assert len(crop_files(node)) == 1
    assert (exam_of(node).state, len(exam_of(node).reviews)) == ("complete", 1)


def test_a_corrected_side_voids_the_review_and_leaves_the_outcome_with_its_breast(
    open_node, images, database
):
    node = open_node(database)
    send(node, images[1])
    review(node)
    import_cancer(node, side="L")
    before = crop_files(node)
    node.receive(note_on(images[1]), anew(on_other_side(images[1])))
    node.analyse()
    assert not any(path.exists() for path in before)
    node.keep()
    exam = exam_of(node)
    assert (set(exam.breasts), exam.outcomes) == ({"L"}, {"L": Pathology.MALIGNANT})
    assert exam.reviews == ()
    assert len(node.data.patients.evaluated("007").void_reviews) == 1
    review(node)
    assert [each.is_blind for each in exam_of(node).reviews] == [False]


def test_a_corrected_patient_keeps_the_review_and_takes_her_own_outcomes(open_node, images):
    node = open_node()
    send(node, images[3])
    review(node)
    import_cancer(node, "7", "L")
    import_cancer(node, "8", "R")
    send(node, changed(images[3], PatientID="8"))
    assert (exam_of(node).state, exam_of(node).breasts, crop_files(node)) == ("withdrawn", {}, [])
    node.data.disputes.resolve(UID, "later", "me")
    node.settle()
    exam = exam_of(node)
    assert (exam.patient_id, set(exam.outcomes)) == ("8", {"R"})
    assert [each.is_finished for each in exam.reviews] == [True]
    node.data.patients.erase("007", "me")
    node.settle()
    assert (exam_of(node).patient_id, len(exam_of(node).reviews)) == ("8", 1)


@pytest.mark.parametrize("doubt", ["a note", "a copy", "a copy in another study"])
def test_an_exam_does_not_count_until_its_correction_is_settled(open_node, images, database, doubt):
    node = open_node(database)
    send(node, images[1], images[3])
    review(node)
    if doubt == "a note":
        node.receive(note_on(images[1]))
    elif doubt == "a copy":
        send(node, on_other_side(images[1]))
    else:
        send(node, changed(images[1], StudyInstanceUID="1.9", PatientID="8"))
    entry = load_export(node.data.exams, EvaluationSettings(), None, None)[0]
    assert (entry.left_out, entry.summary.lesions) == ("pending", ())
    assert (entry.exam.state, entry.exam.breasts, entry.exam.reviews) == ("pending", {}, ())
    if doubt != "a note":
        node.data.disputes.resolve(UID, "earlier", "me")
    node.settle()
    exam = node.data.exams.load(EvaluationSettings())[0]
    expected = ({"L"}, 0) if doubt == "a note" else ({"L", "R"}, 1)
    assert (set(exam.breasts), len(exam.reviews)) == expected


def test_a_correction_that_was_never_analysed_ends_as_a_withdrawal(open_node, images, monkeypatch):
    node = open_node()
    send(node, images[1], images[3])
    monkeypatch.setattr(type(node.pipeline), "analyse", lambda *_: 1 / 0)
    send(node, note_on(images[1]))
    assert exam_of(node).state == "pending"
    expire_files(node)
    assert (exam_of(node).state, crop_files(node)) == ("withdrawn", [])


def test_a_study_of_two_patients_is_kept_under_neither(open_node, images):
    node = open_node()
    send(node, images[1], changed(images[3], PatientID="8"))
    exam = exam_of(node)
    assert (exam.state, exam.patient_id, exam.accession, exam.breasts) == ("failed", "", "", {})


@pytest.mark.parametrize("has_files", [True, False])
def test_a_withdrawal_holds_until_the_study_is_reprocessed(open_node, images, has_files):
    node = open_node()
    send(node, *images)
    review(node)
    if has_files:
        node.data.studies.request(UID, Request.WITHDRAW, "me")
    else:
        expire_files(node)
        node.data.deleted.withdraw(UID, "me")
    assert (exam_of(node).state, crop_files(node)) == ("withdrawn", [])
    send(node, *images, retaken(images[1]))
    exam = exam_of(node)
    assert (exam.state, exam.breasts, exam.reviews, crop_files(node)) == ("withdrawn", {}, (), [])
    assert node.data.exams.open(UID).result is None
    node.data.studies.request(UID, Request.AGAIN, "me")
    node.settle()
    assert set(exam_of(node).breasts) == {"L", "R"}


@pytest.mark.parametrize(
    ("arrival", "state", "crops"),
    [
        (lambda images: [images[1]], "complete", 4),
        (lambda images: [images[1], images[3]], "complete", 4),
        (lambda images: [changed(images[0], ImageType=["DERIVED", "PRIMARY"])], "complete", 4),
        (lambda images: [note_on(images[1])], "withdrawn", 0),
        (lambda images: [on_other_side(images[1])], "withdrawn", 0),
        (lambda images: [changed(images[1], PatientID="8")], "withdrawn", 0),
    ],
    ids=["one view", "all REC", "no CEM", "rejected", "other side", "other patient"],
)
def test_what_comes_after_the_files_have_gone(open_node, images, arrival, state, crops):
    node = open_node()
    send(node, *images)
    review(node)
    expire_files(node)
    send(node, *arrival(images))
    exam = exam_of(node)
    assert (exam.state, len(crop_files(node))) == (state, crops)
    assert (len(exam.breasts), len(exam.reviews)) == ((2, 1) if crops else (0, 0))
    expire_files(node)


def test_images_can_be_excluded_after_the_files_have_gone(open_node, images, database, capsys):
    node = open_node(database)
    send(node, *images)
    expire_files(node)
    config = evaluating_config(node.config.node.data_dir.parent, database)

    def studies(command, *words):
        assert main(["studies", command, UID, *words, "--config", str(config)]) == 0
        return capsys.readouterr().out

    assert re.search(f"LE L CC +{images[2].SOPInstanceUID}", studies("show"))
    shown = {each["label"]: each["uid"] for each in json.loads(studies("show", "--json"))["images"]}
    studies("exclude", "--image", shown["LE L CC"])
    assert (exam_of(node).state, len(crop_files(node))) == ("complete", 3)
    assert "withdrawn" in studies(
        "exclude", "--image", shown["REC R CC"], "--image", shown["LE R CC"]
    )
    assert (exam_of(node).state, crop_files(node)) == ("withdrawn", [])
    send(node, *images)
    assert set(node.data.exams.open(UID).crops) == {("L CC", REC)}
    studies("exclude", "--image", shown["REC R CC"], "--undo")
    node.settle()
    assert set(exam_of(node).breasts) == {"L", "R"}


def test_a_study_that_comes_again_keeps_the_result_that_it_had_at_its_time(open_node, images):
    node = open_node()
    send(node, *images)
    before = exam_of(node)
    expire_files(node)
    send(node, *images)
    assert exam_of(node) == before
    node.data.studies.request(UID, Request.AGAIN, "me")
    node.settle()
    assert exam_of(node).version == 3


def test_a_settled_correction_ends_a_withdrawal(open_node, images):
    node = open_node()
    send(node, images[1], images[3])
    node.data.studies.request(UID, Request.WITHDRAW, "me")
    node.settle()
    send(node, changed(on_other_side(images[1]), AccessionNumber="A2"))
    assert exam_of(node).state == "withdrawn"
    node.data.disputes.resolve(UID, "later", "me")
    node.settle()
    assert (exam_of(node).state, set(exam_of(node).breasts)) == ("complete", {"L"})


def test_corrections_reach_an_exam_after_the_table_is_removed(open_node, images):
    node = open_node()
    send(node, *images)
    node.config = node.config.model_copy(update={"evaluation": None})
    send(node, note_on(*images))
    assert (exam_of(node).state, crop_files(node)) == ("withdrawn", [])


@pytest.mark.parametrize("has_files", [True, False])
def test_an_erasure_leaves_nothing_and_keeps_her_outcomes_out(
    open_node, images, database, has_files
):
    node = open_node(database)
    send(node, *images)
    review(node)
    import_cancer(node)
    if not has_files:
        expire_files(node)
    assert node.data.patients.erase("007", "me") == 1
    assert [each.patient_id for each in import_cancer(node).erased] == ["7"]
    rows = stored_rows(node)
    assert not any(rows[name] for name in EVALUATION_TABLES)
    assert crop_files(node) == []


def test_an_erasure_asks_which_issuer_is_meant(open_node, images, database):
    node = open_node(database)
    for issuer in "12":
        own = {"IssuerOfPatientID": issuer, "AccessionNumber": f"A{issuer}"}
        send(node, anew(images[1], StudyInstanceUID=f"1.{issuer}", **own))
        import_cancer(node, accession=f"A{issuer}")
        expire_files(node)
    with pytest.raises(CemnodeError, match="--issuer"):
        node.data.patients.erase("007", "me")
    node.data.patients.erase("007", "me", issuer="1")
    assert (exam_of(node).issuer, exam_of(node).outcomes) == ("2", {"L": "malignant"})
    assert len(stored_rows(node)["outcomes"]) == 1
    assert [bool(import_cancer(node, accession=a).erased) for a in ("A1", "A2")] == [True, False]


def test_an_erasure_of_a_mistyped_id_is_refused(open_node, images):
    node = open_node()
    send(node, images[1])
    import_cancer(node)
    with pytest.raises(CemnodeError, match="'007'"):
        node.data.patients.erase("7", "me")
    assert import_cancer(node).unchanged == 1


def test_an_exam_whose_images_have_moved_to_another_study_is_withdrawn(open_node, images, database):
    node = open_node(database)
    send(node, *images)
    expire_files(node)
    send(node, *(changed(image, StudyInstanceUID="1.9", PatientID="8") for image in images))
    exams = node.data.exams.load(EvaluationSettings())
    assert [(e.patient_id, e.state) for e in exams] == [("007", "withdrawn"), ("8", "complete")]
    assert len(crop_files(node)) == 4


def test_deleting_a_study_deletes_its_exam(open_node, images):
    node = open_node()
    send(node, images[1])
    expire_files(node)
    node.data.retention.delete(UID, "me")
    assert (node.data.exams.count(), crop_files(node)) == (0, [])


def test_exams_and_outcomes_go_after_keep_days(open_node, images, database, monkeypatch):
    node = open_node(database, evaluation={"keep_days": 100})
    send(node, *images)
    review(node)
    import_cancer(node)
    import_cancer(node, "nobody")
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 99 * 86_400)
    Housekeeping(node.config, node.data).step()
    assert node.data.studies.find(UID) is None
    assert (len(stored_rows(node)["outcomes"]), len(crop_files(node))) == (2, 4)
    monkeypatch.setattr(time, "time", lambda: now + 101 * 86_400)
    without_the_table = node.config.model_copy(update={"evaluation": None})
    Housekeeping(without_the_table, node.data).step()
    rows = stored_rows(node)
    assert not any(rows[name] for name in EVALUATION_TABLES)
    assert crop_files(node) == []


def test_crops_survive_a_restart_and_those_that_were_overtaken_are_not_stored(open_node, images):
    node = open_node()
    node.receive(images[1])
    node.analyse()
    node.restart()
    overtaken = node.data.backlog.next_crops()
    node.keep()
    (view,) = node.data.exams.open(UID).views
    files = node.data.exams.spool.write([b"late", b"orphaned by a crash"])
    node.data.backlog.store_crops(overtaken, [(view, {REC: files[0]})])
    assert len(crop_files(node)) == 2
    node.data.retention.sweep(0)
    assert crop_files(node) == list(node.data.exams.open(UID).crops.values())


def test_a_damaged_image_costs_only_its_own_crop(open_node, images):
    node = open_node()
    node.receive(*images)
    node.analyse()
    stored = node.data.images.of(node.data.studies.find(UID))
    for row in (stored[1], stored[2]):
        node.data.images.spool.path(row.file).write_bytes(b"x" * row.size)
    node.keep()
    assert set(node.data.exams.open(UID).crops) == {("L CC", REC)}
    expire_files(node)


def test_crops_that_cannot_be_written_are_tried_again_and_the_files_wait(
    open_node, images, monkeypatch
):
    node = open_node()
    node.data.exams.spool.root.write_text("in the way")
    send(node, images[1])
    assert node.data.retention.expire(0, True, evaluating=True) == 0
    node.data.exams.spool.root.unlink()
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    node.keep()
    assert len(crop_files(node)) == 1


def test_a_silenced_study_is_kept_and_only_a_wrong_report_is_corrected(tmp_path, images):
    with closing(SimulatedNode(tmp_path, simulated_pipeline(), evaluation={})) as node:
        sent = node.destinations["pacs"].objects
        node.data.studies.set_silenced(UID, True)
        send(node, images[1])
        assert (sent, exam_of(node).version, len(crop_files(node))) == ([], 0, 1)
        node.data.studies.request(UID, Request.AGAIN, "me")
        node.settle()
        node.data.studies.set_silenced(UID, True)
        send(node, images[3])
        assert ({each.version for each in sent}, len(exam_of(node).breasts)) == ({1}, 2)
        send(node, note_on(images[1]))
        assert {each.version for each in sent} == {1, 2}


def test_a_withdrawn_exam_is_not_reported_when_its_study_comes_again(tmp_path, images):
    with closing(SimulatedNode(tmp_path, simulated_pipeline(), evaluation={})) as node:
        node.data.studies.set_silenced(UID, True)
        send(node, images[1])
        expire_files(node)
        assert not node.data.deleted.withdraw(UID, "me")
        node.data.studies.set_silenced(UID, False)
        send(node, images[1])
        assert (node.destinations["pacs"].objects, exam_of(node).state) == ([], "withdrawn")
