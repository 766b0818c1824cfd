"""What is deleted, what is remembered, and what is mended."""

import os

import pytest

from cemnode.errors import CemnodeError, StorageFault
from cemnode.phantom.study import write_study
from tests.support.images import anew, as_jpeg_2000, changed, report_text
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
    assert "v2 " in second.SeriesDescription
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
    old, young = (spool.path(f.name) for f in spool.write([b"left by a crash", b"being indexed"]))
    (foreign := old.with_name("theirs.dcm")).touch()
    for path in (*indexed, old, foreign):
        os.utime(path, (0, 0))
    node.data.retention.sweep(3600)
    assert set(node.files()) == indexed | {young, foreign}


def test_a_transcoded_copy_is_no_conflict_and_a_lost_file_can_be_sent_again(start, study, tmp_path):
    node = start(0)
    node.send(study[8])
    count = len(node.settled())
    assert (
        storescu(node.port, write_study([as_jpeg_2000(study[8])], tmp_path), "-xv").returncode == 0
    )
    assert (len(node.settled()), "held" in node.trail(study[8])) == (count, False)

    for image in node.data.images.of(node.study(study[8])):
        node.data.images.spool.remove(image.file)
    node.send(study[11])
    wait_for(lambda: "will be tried again" in node.study(study[8]).note)
    node.send(study[8])
    assert "lesion on L CC, L MLO" in report_text(reports(node.settled())[-1])


DAMAGES = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: content[:-50] + b"\1" * 50,
}


def damage(spool, name, how):
    spool.path(name).write_bytes(DAMAGES[how](spool.path(name).read_bytes()))


@pytest.mark.parametrize("how", DAMAGES)
@pytest.mark.parametrize("resend", [{}, {"ImageComments": "from the archive"}])
def test_a_damaged_image_is_never_analysed_and_a_resend_repairs_it(simulated, study, how, resend):
    simulated.receive(study[8])
    simulated.settle()
    (image,) = simulated.data.images.copies_of(study[8].SOPInstanceUID)
    damage(simulated.data.images.spool, image.file, how)
    simulated.pipeline.early.forget(simulated.data.images.spool.path(image.file))
    simulated.receive(study[11])
    with pytest.raises(StorageFault, match="REC L CC is damaged"):
        simulated.analyse()
    simulated.receive(changed(study[8], **resend))
    simulated.settle()
    assert "lesion on L CC, L MLO" in simulated.destinations["pacs"].reports[-1].text
    assert len(list(simulated.data.images.spool.names())) == 2


def test_a_second_copy_stands_in_for_a_damaged_image(simulated, study):
    simulated.receive(study[8], changed(study[8], ImageComments="from the archive"))
    _, later = simulated.data.images.copies_of(study[8].SOPInstanceUID)
    damage(simulated.data.images.spool, later.file, "cut")
    simulated.settle()
    assert "lesion on L CC" in simulated.destinations["pacs"].reports[-1].text


@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_output_is_never_sent_and_a_resend_builds_it_anew(simulated, study, how):
    uid = study[8].StudyInstanceUID
    simulated.receive(study[8])
    simulated.analyse()
    for output in simulated.data.catalogue.latest_outputs(uid):
        damage(simulated.data.outbox.spool, output.file, how)
    simulated.deliver()
    pacs = simulated.destinations["pacs"]
    assert (pacs.objects, simulated.data.catalogue.detail(uid).state) == ([], "undelivered")
    assert simulated.data.outbox.resend(uid, simulated.config, "", "me") == 0
    simulated.settle()
    assert [each.version for each in pacs.objects] == [2, 2]
    assert simulated.data.catalogue.detail(uid).state == "incomplete"


def test_a_result_that_no_destination_has_outlives_the_retention(simulated, study):
    simulated.config = simulated.config.model_copy(update={"destinations": ()})
    simulated.receive(study[8], anew(study[0], StudyInstanceUID="1.2", ImageType="ORIGINAL"))
    simulated.settle()
    assert expire(simulated) == 1
    assert simulated.data.catalogue.detail(study[8].StudyInstanceUID).result.views
