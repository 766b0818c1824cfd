"""What is deleted, what is held, and what is remembered."""

import os

import pytest

from cemnode.errors import CemnodeError
from cemnode.phantom.study import write_study
from tests.support.images import as_jpeg_2000, changed, report_text
from tests.support.nodes import reports
from tests.support.peers import storescu, wait_for


def expire(node):
    return node.data.retention.expire(0, including_older_releases=False)


def test_a_deleted_study_leaves_no_patient_data_and_is_not_superseded_by_less(
    start, study, database
):
    node, three_views = start(0.5, node=database), study[2:9:3]
    node.send(*three_views)
    (first,) = reports(node.settled())
    assert expire(node) == 1
    assert (node.study(study[0]), node.files()) == (None, [])
    stored = b"".join(
        path.read_bytes()
        for path in node.config.node.data_dir.glob("*.sqlite*")
        if not path.name.endswith("shm")
    )
    for secret in (study[0].PatientID, study[0].StudyInstanceUID, study[8].SOPInstanceUID):
        assert secret.encode() not in stored
    assert node.trail(study[0]) == ["received"] * 3 + ["analysed"] + ["sent"] * 5 + ["deleted"]

    for again, note in [
        (three_views, "reported before"),
        (study[11:], "send the whole study again"),
    ]:
        node.send(*again)
        assert reports(node.settled()) == [first]
        assert note in node.study(study[0]).note
        assert expire(node) == 1

    node.send(*study[2::3])
    second = reports(node.settled())[-1]
    assert " v2 " in second.SeriesDescription
    assert first.SOPInstanceUID in str(second.PredecessorDocumentsSequence[0].to_json_dict())


def test_unfinished_work_is_never_expired_and_orphans_are_swept(start, study):
    node = start(with_pacs=False)
    node.send(study[8])
    assert expire(node) == 0
    node.send(*study[2::3])
    node.analysed()
    assert expire(node) == 0
    with pytest.raises(CemnodeError, match="not yet analysed or delivered"):
        node.data.retention.delete(study[0].StudyInstanceUID, "me")

    indexed, spool = set(node.files()), node.data.images.spool
    old, young = map(spool.path, spool.write([b"left by a crash", b"being indexed"]))
    for path in (*indexed, old):
        os.utime(path, (0, 0))
    node.data.retention.sweep(3600)
    assert set(node.files()) == indexed | {young}


CONFLICTS = {
    "pixels": lambda study: changed(study[8], PixelData=study[11].PixelData),
    "side or view": lambda study: changed(study[8], ImageLaterality="R"),
    "patient details": lambda study: changed(study[8], PatientID="somebody else"),
}


@pytest.mark.parametrize("what", CONFLICTS)
def test_another_image_under_a_known_uid_is_held_until_the_admin_decides(start, study, what):
    node = start(0)
    node.send(study[8])
    node.settled()
    node.send(CONFLICTS[what](study))
    node.settled()
    held = [image.held_for for image in node.data.images.of(node.study(study[8]))]
    assert held == [None, f"its UID came before with other {what}"]
    assert node.result(study[8]).status == "failed"

    node.data.images.resolve(study[8].StudyInstanceUID, keep_later=what == "side or view", by="me")
    side = "R" if what == "side or view" else "L"
    assert f"suspicious mark on {side} CC" in report_text(reports(node.settled())[-1])
    assert [image.held_for for image in node.data.images.of(node.study(study[8]))] == [None]


def test_a_known_uid_in_another_study_is_held_only_if_it_is_another_image(start, study):
    node = start(0)
    moved = changed(study[8], StudyInstanceUID="1.2")
    impostor = changed(study[8], StudyInstanceUID="1.3", PatientID="somebody else")
    node.send(study[8], moved, impostor)
    node.analysed()
    statuses = [node.result(image).status for image in (study[8], moved, impostor)]
    assert statuses == ["complete", "complete", "failed"]


def test_a_transcoded_copy_is_no_conflict_and_a_lost_file_can_be_sent_again(start, study, tmp_path):
    node = start(0)
    node.send(study[8])
    count = len(node.settled())
    (first,) = node.data.images.of(node.study(study[8]))
    assert (
        storescu(node.port, write_study([as_jpeg_2000(study[8])], tmp_path), "-xv").returncode == 0
    )
    assert (len(node.settled()), "held" in node.trail(study[8])) == (count, False)

    node.data.images.spool.remove(first.file)
    node.send(study[11])
    wait_for(lambda: "will be tried again" in node.study(study[8]).note)
    node.send(study[8])
    assert "marks on L CC, L MLO" in report_text(reports(node.settled())[-1])
