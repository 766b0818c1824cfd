"""The running node between DCMTK's storescu and storescp."""

import stat

from pydicom import uid
from pynetdicom import AE

from cemnode.phantom.study import write_study
from tests.support.images import as_jpeg_2000, changed, report_text
from tests.support.nodes import reports
from tests.support.peers import (
    LOOPBACK,
    dcmtk,
    storescu,
    wait_for,
)


def test_a_complete_study_in_mixed_syntaxes_is_reported_without_waiting(start, study, tmp_path):
    node = start()
    paths = write_study([*study[:11], as_jpeg_2000(study[11])], tmp_path / "plain")
    options = {0: "-xi", 11: "-xv"}
    for index, tool, option in [
        (2, "dcmcjpeg", "-xs"),
        (5, "dcmcjpls", "-xt"),
        (8, "dcmcrle", "-xr"),
    ]:
        dcmtk(tool, paths[index], paths[index])
        options[index] = option
    for index, path in enumerate(paths):
        assert storescu(node.port, [path], options.get(index, "-xe")).returncode == 0

    objects = node.settled()
    assert sorted(o.Modality for o in objects) == ["OT"] * 5 + ["SR"]
    assert node.data.studies.find(study[0].StudyInstanceUID).status == "complete"
    for path in (tmp_path / "data").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_late_view_gives_a_second_version_and_nothing_else_does(start, study, tmp_path):
    node = start(quiet_seconds=0.5)
    node.send(study[2], study[5], study[8])
    first = reports(node.settled())[-1]
    assert "INCOMPLETE" in report_text(first)
    count = len(node.settled())

    dose = changed(study[0], SOPClassUID=uid.XRayRadiationDoseSRStorage, SOPInstanceUID="1.2.3")
    node.send(study[8], study[6], dose, *node.settled())
    assert len(node.settled()) == count

    node.send(study[11])
    second = reports(node.settled())[-1]
    assert "INCOMPLETE" not in report_text(second)
    named = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert named[0].ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_other_objects_are_kept_without_being_decoded(start, study):
    node = start(quiet_seconds=0.3)
    classes = [uid.BreastTomosynthesisImageStorage, uid.SecondaryCaptureImageStorage]
    others = [
        changed(study[8], SOPClassUID=sop_class, SOPInstanceUID=f"1.{n}", PixelData=b"no")
        for n, sop_class in enumerate(classes)
    ]
    node.send(*others, changed(study[0], ImageType="ORIGINAL\\PRIMARY\\"))
    assert node.settled() == []
    stored = node.data.studies.find(study[0].StudyInstanceUID)
    assert (stored.status, len(node.data.images.of(stored))) == ("skipped", 3)


def test_a_private_class_and_a_lossy_capture_are_acknowledged_but_a_lossy_mammogram_is_not(
    start, study
):
    node, sender = start(with_pacs=False), AE("MODALITY")
    private = changed(study[8], SOPClassUID="2.25.1234")
    sender.add_requested_context(private.SOPClassUID, uid.ExplicitVRLittleEndian)
    for sop_class in (uid.SecondaryCaptureImageStorage, study[8].SOPClassUID):
        sender.add_requested_context(sop_class, uid.JPEGExtended12Bit)
    association = sender.associate(LOOPBACK, node.port, ae_title="CEMNODE")
    assert [c.abstract_syntax for c in association.rejected_contexts] == [study[8].SOPClassUID]
    assert association.send_c_store(private).Status == 0
    association.release()


def test_two_patients_send_nothing_and_spoil_no_other_study(start, study):
    node = start(quiet_seconds=2)
    mixed = [*study[2:9:3], changed(study[11], PatientID="somebody else")]
    other = [
        changed(i, StudyInstanceUID="1.9", SOPInstanceUID=f"1.9.{n}") for n, i in enumerate(study)
    ]
    node.send(*mixed, *other)
    assert {received.StudyInstanceUID for received in node.settled()} == {"1.9"}
    assert node.data.studies.find(study[0].StudyInstanceUID).status == "failed"


def test_a_second_patient_withholds_what_was_not_yet_sent(start, study):
    node = start(quiet_seconds=0.3, with_pacs=False)
    node.send(study[8])
    wait_for(node.data.outbox.pending_destinations)
    node.send(changed(study[2], PatientID="somebody else"))
    assert not node.data.outbox.pending_destinations()
    node.analysed()
    assert "more than one patient" in node.result(study[0]).reasons[0]


def test_an_object_that_cannot_be_filed_is_not_acknowledged(start, study, tmp_path, monkeypatch):
    node = start(with_pacs=False)
    paths = write_study([changed(study[8], StudyInstanceUID=None), study[8]], tmp_path / "sent")
    assert "CannotUnderstand" in storescu(node.port, paths[:1], "-v").stderr

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("cemnode.store.spool.os.fsync", full_disk)
    assert "OutOfResources" in storescu(node.port, paths[1:], "-v").stderr
    assert node.files() == []
