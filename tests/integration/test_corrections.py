"""Studies that are corrected: the cases that the state machine in `benchmarks` does not name."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from pydicom.uid import XRayRadiationDoseSRStorage

from benchmarks import corrections
from cemnode.errors import CemnodeError
from cemnode.reports.kinds import OutputKind
from cemnode.service.backfill import Backfill
from cemnode.store.sql.tables import Request
from cemnode.study.classification import FOR_PROCESSING
from tests.support.images import anew, changed, note_on, on_other_side, with_pixels
from tests.support.postgresql import new_database
from tests.support.simulation import SimulatedNode, simulated_pipeline


@pytest.fixture
def node(simulated):
    return simulated


@pytest.fixture
def images(study):
    """The REC images of R CC, R MLO, L CC and L MLO."""
    return study[2::3]


def detail(node, image):
    return node.data.catalogue.detail(image.StudyInstanceUID)


def versions(node, name="pacs"):
    """What has reached a destination once all is quiet, in order of arrival."""
    node.settle()
    said = [
        f"v{each.version} {each.patient_id}{' withdrawn' if each.is_withdrawal else ''}"
        for each in node.destinations[name].reports
    ]
    return list(dict.fromkeys(said))


def of_patient(images, patient_id="B", **attributes):
    return [changed(i, PatientID=patient_id, PatientName=patient_id, **attributes) for i in images]


def test_the_state_machine_finds_no_fault(database, request):
    port = database and request.getfixturevalue("postgresql_port")
    corrections.run(lambda: port and {"database_url": new_database(port)}, examples=6, steps=12)


def play(machine):
    """A run of the machine in which every rule matters. `make faults` finds such runs by itself."""
    try:
        machine.acquire_a_study(count=1, is_delivered=False)
        machine.correct(("accession", None, "same UIDs"))
        machine.deliver()
        machine.let_all_be_quiet()
        machine.correct(("window", None, "same UIDs"))
        machine.delete_and_send_again(forget=True)
        machine.correct(("patient", None, "note last"))
    finally:
        machine.teardown()


@pytest.mark.parametrize("breach", [None, *corrections.BREACHES])
def test_the_state_machine_fails_exactly_if_a_rule_is_taken_out(breach):
    machine = corrections.Hospital(simulated_pipeline(), dict)
    if breach is None:
        play(machine)
        assert machine.number == 5
    else:
        with corrections.BREACHES[breach](), pytest.raises(AssertionError):
            play(machine)


@pytest.mark.parametrize("order", ["note first", "note last"])
def test_swapped_sides_are_corrected_by_a_note_in_either_order(node, study, order):
    wrong = [anew(on_other_side(image)) for image in study]
    node.receive(*wrong)
    node.settle()
    note = note_on(*wrong)
    node.receive(*([note, *study] if order == "note first" else [*study, note]))
    assert versions(node) == ["v1 Phantom1", "v2 Phantom1"]
    shown = detail(node, study[0])
    assert shown.state == "complete"
    assert [v.recombined_uid for v in shown.result.views] == [i.SOPInstanceUID for i in study[2::3]]


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_one_picture_on_both_sides_is_held_with_its_whole_exposure(node, study, is_mirrored):
    node.receive(*study[6:9])
    node.settle()
    flip = slice(None, None, -1 if is_mirrored else 1)
    twins = [with_pixels(anew(on_other_side(i)), i.pixel_array[:, flip]) for i in study[6:9]]
    node.receive(*twins)
    node.analyse(is_quiet=False)
    held = detail(node, study[0])
    assert (held.state, held.version, len(held.disputes)) == ("held", 1, 3)
    node.settle()
    assert "lesion on" not in node.destinations["pacs"].reports[-1].text

    node.data.disputes.resolve(held.uid, "later", "me")
    node.settle()
    result = detail(node, study[0]).result
    assert ([view.label for view in result.views], result.reasons) == (["R CC"], ())


@pytest.mark.parametrize("first", [0, 7, 12])
def test_a_side_that_is_corrected_image_by_image_stops_the_result_at_the_first(node, study, first):
    study.append(anew(study[6], SOPClassUID=FOR_PROCESSING))
    node.receive(*study)
    node.analyse()
    node.receive(on_other_side(study[first]))
    node.analyse(is_quiet=False)
    node.deliver()
    assert node.destinations["pacs"].objects == []
    assert versions(node) == ["v2 Phantom1"]
    shown = detail(node, study[0])
    assert len(shown.result.views) == 3

    node.data.disputes.resolve(shown.uid, "earlier", "me")
    assert (versions(node)[1:], detail(node, study[0]).state) == (["v3 Phantom1"], "complete")


def test_a_worklist_note_that_comes_with_the_images_lets_nothing_out(node, study):
    node.receive(*study, note_on(*study, title="113038"))
    assert versions(node) == []
    shown = detail(node, study[0])
    assert (shown.state, shown.next_step[:21]) == ("skipped", "No CEM image is left.")
    assert "Incorrect Modality Worklist Entry" in shown.result.reasons[0]


HARMLESS = {
    "new UIDs": lambda study: map(anew, study),
    "another window": lambda study: [changed(study[8], WindowCenter=study[8].WindowCenter + 5)],
    "an issuer from the archive": lambda study: [changed(study[8], IssuerOfPatientID="DCM4CHEE")],
    "a key image note": lambda study: [note_on(study[8], title="113000", IssuerOfPatientID="X")],
    "an expiry note": lambda study: [note_on(*study, title="113039")],
}


@pytest.mark.parametrize("what", HARMLESS)
def test_what_changes_no_input_issues_nothing_and_delays_nothing(node, study, what):
    study = [changed(i, IssuerOfPatientID="Ours") if "key" in what else i for i in study]
    node.receive(*study)
    node.analyse()
    first = detail(node, study[0]).result
    node.receive(*HARMLESS[what](study))
    node.analyse(is_quiet=False)
    node.deliver()
    shown = detail(node, study[0])
    assert (shown.state, shown.version, shown.result) == ("complete", 1, first)


def test_a_late_partner_costs_no_second_run_of_the_networks(node, study, images, monkeypatch):
    node.receive(*images)
    node.analyse()
    monkeypatch.delattr("cemnode.pipeline.tasks.examine")
    node.receive(study[0])
    assert (versions(node), detail(node, study[0]).state) == (["v1 Phantom1"], "complete")


def test_a_stream_of_other_objects_voids_no_analysis(node, images):
    node.receive(*images)
    seen = node.data.studies.find(images[0].StudyInstanceUID)
    node.receive(anew(images[0], SOPClassUID=XRayRadiationDoseSRStorage))
    assert node.data.studies.find(seen.uid).revision == seen.revision


def test_each_change_of_the_accession_number_gives_one_new_version(node, images):
    node.receive(*images)
    node.settle()
    for image in images:
        node.receive(changed(image, AccessionNumber="RIGHT"))
        node.settle()
    reports = node.destinations["archive"].reports
    assert [(each.version, each.accession) for each in reports] == [(1, "Phantom1"), (2, "RIGHT")]
    assert len(node.data.catalogue.search("right", None, 9, 0)) == 1
    node.receive(*images, *images)
    node.settle()
    last = node.destinations["archive"].reports[-1]
    assert (last.version, last.accession) == (3, "Phantom1")
    assert len(detail(node, images[0]).images) == 12


def test_a_name_that_comes_late_is_listed_and_reported(node, images):
    node.receive(changed(images[0], PatientName=""), images[1])
    assert detail(node, images[0]).patient_name == "Research^Phantom1"
    node.settle()
    (holding,) = node.data.patients.holdings("Phantom1")
    assert "Research^Phantom1" in holding.versions[0].subject


def test_a_wrong_patient_is_withdrawn_only_where_it_got_to(node, images):
    node.destinations["pacs"].is_up = False
    node.receive(*images)
    node.settle()
    node.destinations["pacs"].is_up = True
    node.receive(*of_patient(images))
    node.deliver()
    assert node.destinations["pacs"].objects == []
    assert versions(node) == []

    node.data.disputes.resolve(images[0].StudyInstanceUID, "later", "me")
    assert detail(node, images[0]).patient_id == "B"
    assert versions(node) == ["v3 B"]
    assert versions(node, "archive") == ["v1 Phantom1", "v2 Phantom1 withdrawn", "v3 B"]
    first, _, note, _ = node.destinations["archive"].objects
    assert (note.patient_id, note.rejects) == ("Phantom1", {first.uid})
    assert node.data.catalogue.search("phantom1", None, 9, 0)[0].accession == "Phantom1"
    assert node.data.catalogue.search("research", None, 9, 0) == []


def test_two_patients_are_both_named_and_the_stray_can_be_excluded(node, images):
    (stray,) = of_patient(images[3:])
    node.receive(*images[:3], stray)
    node.settle()
    shown = detail(node, stray)
    assert (shown.state, [each.id for each in shown.patients]) == ("failed", ["Phantom1", "B"])
    assert shown.patients[1].uids == [stray.SOPInstanceUID]
    node.data.disputes.exclude(shown.uid, [stray.SOPInstanceUID], "me")
    assert versions(node) == ["v1 Phantom1"]
    node.receive(changed(stray, ImageComments="again"))
    assert versions(node) == ["v1 Phantom1"]
    node.receive(images[3])
    assert (versions(node)[1:], detail(node, stray).state) == (["v2 Phantom1"], "complete")


def test_a_choice_applies_only_to_what_was_shown(node, images):
    uid = images[2].StudyInstanceUID
    node.receive(images[2], on_other_side(images[2]))
    shown = detail(node, images[2]).shown
    node.receive(with_pixels(images[2], images[2].pixel_array * 0))
    with pytest.raises(CemnodeError, match="changed since they were shown"):
        node.data.disputes.resolve(uid, 2, "me", shown)
    with pytest.raises(CemnodeError, match="3 different copies"):
        node.data.disputes.resolve(uid, "later", "me")
    with pytest.raises(CemnodeError, match="no copy 4"):
        node.data.disputes.resolve(uid, 4, "me")
    assert node.data.disputes.resolve(uid, 2, "me") == 2
    assert [image.label for image in detail(node, images[2]).images] == ["REC R CC"]


@pytest.mark.parametrize("keep", ["earlier", "later"])
def test_copies_that_are_held_against_another_study(tmp_path, images, database, keep):
    moved = of_patient(images, StudyInstanceUID="1.2")
    with closing(SimulatedNode(tmp_path, simulated_pipeline(), database)) as node:
        node.destinations["pacs"].is_up = False
        node.receive(*images)
        node.settle()
        node.receive(*moved)
        node.destinations["pacs"].is_up = True
        assert versions(node) == []
        held = detail(node, moved[0])
        assert (held.state, detail(node, images[0]).state) == ("held", "held")
        assert held.disputes[0][0].study_uid == images[0].StudyInstanceUID

        assert node.data.disputes.resolve("1.2", keep, "me") == 4
        node.settle()
        states = [detail(node, each[0]).state for each in (images, moved)]
        if keep == "earlier":
            assert (versions(node), states) == (["v1 Phantom1"], ["complete", "withdrawn"])
        else:
            assert (versions(node), states) == (["v2 B"], ["withdrawn", "complete"])
            assert "v2 Phantom1 withdrawn" in versions(node, "archive")


def test_an_image_that_only_moved_to_another_study_is_not_held(node, images):
    node.receive(images[2], moved := changed(images[2], StudyInstanceUID="1.2"))
    node.settle()
    assert [detail(node, each).state for each in (images[2], moved)] == ["incomplete"] * 2


def test_an_admins_withdrawal_holds_until_a_correction_or_a_request(node, images):
    uid = images[0].StudyInstanceUID
    node.receive(*images[:3])
    node.settle()
    node.data.studies.request(uid, Request.WITHDRAW, "me")
    node.settle()
    node.receive(images[3])
    assert versions(node)[1:] == ["v2 Phantom1 withdrawn"]
    assert (detail(node, images[0]).state, detail(node, images[0]).result) == ("withdrawn", None)
    node.receive(note_on(images[0]))
    assert versions(node)[2:] == ["v3 Phantom1"]


def test_a_deleted_study_is_still_withdrawn_by_a_note_and_never_numbered_anew(node, images):
    node.receive(*images)
    node.settle()
    node.data.retention.delete(images[0].StudyInstanceUID, "me")
    node.receive(note_on(images[0]))
    assert versions(node)[1:] == ["v2 Phantom1 withdrawn"]
    assert detail(node, images[0]).next_step.startswith("No CEM image is left.")
    node.data.retention.delete(images[0].StudyInstanceUID, "me")
    node.receive(*images)
    assert versions(node)[2:] == ["v3 Phantom1"]
    assert detail(node, images[0]).result.missing_views == ("R CC",)
    node.data.retention.delete(images[0].StudyInstanceUID, "me", forget=True)
    node.receive(*of_patient(images))
    assert versions(node)[3:] == ["v4 B"]
    node.receive(*of_patient(images, ImageComments="again"))
    node.settle()
    assert "remove it in the PACS" in detail(node, images[0]).note


@pytest.mark.parametrize("arrival", ["an image", "another object", "a correction"])
def test_a_withdrawal_of_a_deleted_study_goes_out_when_any_of_it_comes(node, images, arrival):
    uid = images[0].StudyInstanceUID
    node.receive(*images)
    node.settle()
    node.data.retention.delete(uid, "me")
    assert node.data.deleted.withdraw(uid, "me")
    if arrival == "a correction":
        node.receive(*(changed(image, AccessionNumber="2") for image in images))
        assert versions(node)[1:] == ["v2 Phantom1"]
        return
    plain = anew(images[0], ImageType="ORIGINAL\\PRIMARY\\")
    node.receive(images[0] if arrival == "an image" else plain)
    assert versions(node)[1:] == ["v2 Phantom1 withdrawn"]
    node.receive(*images)
    assert versions(node)[2:] == []


@pytest.mark.parametrize("has_note", [False, True])
def test_a_view_that_moves_after_a_deletion_stands_in_for_no_other(node, images, has_note):
    right, left = images[::2]
    node.receive(right, left)
    node.settle()
    node.data.retention.delete(right.StudyInstanceUID, "me")
    moved = on_other_side(right)
    node.receive(*([note_on(right), anew(moved)] if has_note else [moved]))
    assert versions(node)[1:] == ["v2 Phantom1 withdrawn"]


def test_a_study_that_waited_for_over_a_day_is_held_at_the_start(node, images, monkeypatch):
    node.receive(*images[:2])
    later = time.time() + 2 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    node.restart()
    assert versions(node) == []
    assert "restored backup" in detail(node, images[0]).next_step
    node.data.studies.request(images[0].StudyInstanceUID, Request.AGAIN, "me")
    assert versions(node) == ["v1 Phantom1"]


@pytest.mark.parametrize("outputs", [["heatmap"], ["sr", "heatmap"]])
def test_a_resend_that_lacks_what_a_destination_now_takes_changes_nothing(node, images, outputs):
    uid = images[0].StudyInstanceUID
    node.destinations["pacs"].is_up = False
    node.receive(*images)
    node.analyse()
    node.deliver(patience_seconds=0)
    pacs, archive = node.config.destinations
    pacs = pacs.model_copy(update={"outputs": tuple(map(OutputKind, outputs))})
    config = node.config.model_copy(update={"destinations": (pacs, archive)})
    with pytest.raises(CemnodeError, match=r"no heatmap, which pacs takes.*reprocess"):
        node.data.outbox.resend(uid, config, "", "")
    assert detail(node, images[0]).state == "undelivered"
    node.destinations["pacs"].is_up = True
    node.data.studies.request(uid, Request.AGAIN, "me")
    assert (versions(node), detail(node, images[0]).state) == (["v2 Phantom1"], "complete")


def test_a_withdrawal_is_resent_in_the_kinds_that_a_destination_still_takes(node, images):
    uid = images[0].StudyInstanceUID
    node.receive(*images)
    node.settle()
    node.destinations["pacs"].is_up = False
    node.data.studies.request(uid, Request.WITHDRAW, "me")
    node.analyse()
    node.deliver(patience_seconds=0)
    node.destinations["pacs"].is_up = True
    pacs = node.config.destinations[0].model_copy(update={"outputs": (OutputKind.SR,)})
    config = node.config.model_copy(update={"destinations": (pacs, node.config.destinations[1])})
    assert node.data.outbox.resend(uid, config, "pacs", "me") == 1
    assert versions(node)[1:] == ["v2 Phantom1 withdrawn"]
    assert detail(node, images[0]).state == "withdrawn"


def test_an_output_that_cannot_be_built_leaves_the_study_undelivered(node, images, monkeypatch):
    monkeypatch.setattr("cemnode.reports.sr.cad_report._report", lambda *_: 1 / 0)
    node.receive(*images)
    assert versions(node) == ["v1 Phantom1"]
    shown = detail(node, images[0])
    assert (shown.state, "cad_sr output could not be built" in shown.note) == ("undelivered", True)


def test_erasing_a_stray_patient_leaves_the_other_her_study(node, images):
    node.receive(*of_patient(images[3:]), *images[:3])
    node.settle()
    assert node.data.patients.erase("B", "me") == 1
    node.receive(*of_patient(images[3:]))
    assert versions(node) == ["v1 Phantom1"]
    assert '"B"' not in detail(node, images[0]).model_dump_json()
    assert len(list(node.data.images.spool.names())) == 3


def test_a_backfill_does_not_bring_back_the_copies_that_were_decided_against(node, images):
    both = [images[2], anew(on_other_side(images[2]))]
    uid = images[2].StudyInstanceUID
    node.receive(*both)
    node.settle()
    node.data.disputes.resolve(uid, "later", "me")
    node.settle()
    archive = SimpleNamespace(headers=lambda _: dict(enumerate(both)))
    backfill = Backfill(node.config, node.data, archive, spare_bytes=0, dry_run=True)
    assert backfill.one_study("", uid) == "done before"
    both.append(images[0])
    assert backfill.one_study("", uid) == "to send"


def test_an_erasure_loses_no_withdrawal_and_ends_none(node, images):
    uid = images[0].StudyInstanceUID
    node.receive(*images)
    node.settle()
    node.destinations["pacs"].is_up = False
    node.receive(*of_patient(images))
    node.data.disputes.resolve(uid, "later", "me")
    node.settle()
    with pytest.raises(CemnodeError, match="not delivered yet"):
        node.data.patients.erase("B", "me")
    node.destinations["pacs"].is_up = True
    node.settle()
    node.data.studies.request(uid, Request.WITHDRAW, "me")
    with pytest.raises(CemnodeError, match="not delivered yet"):
        node.data.patients.erase("B", "me")
    node.settle()
    node.data.patients.erase("Phantom1", "me")
    assert (versions(node)[-1], detail(node, images[0]).state) == ("v4 B withdrawn", "withdrawn")


def test_an_erasure_by_issuer_covers_every_kind_of_object_and_spares_the_namesake(node, images):
    north = anew(images[0], StudyInstanceUID="1.1", IssuerOfPatientID="North")
    south = anew(images[0], StudyInstanceUID="1.2", IssuerOfPatientID="South")
    dose = anew(south, StudyInstanceUID="1.3", SOPClassUID=XRayRadiationDoseSRStorage)
    node.receive(north, south, dose)
    assert [each.study.uid for each in node.data.patients.holdings("Phantom1", "North")] == ["1.1"]
    node.data.patients.erase("Phantom1", "me", "North")
    node.receive(note_on(north, IssuerOfPatientID="North"), changed(north, IssuerOfPatientID=None))
    node.receive(note_on(south))
    assert [line.uid for line in node.data.catalogue.search("", None, 9, 0)] == ["1.2", "1.3"]
    assert detail(node, south).images[0].is_rejected
    node.data.patients.lift("Phantom1", "me", "North")
    node.receive(changed(north, IssuerOfPatientID=None))
    assert detail(node, north).images


def test_one_id_of_two_issuers_is_two_patients(node, images):
    for number, issuer in enumerate(["North", "South"]):
        node.receive(anew(images[0], StudyInstanceUID=f"1.{number}", IssuerOfPatientID=issuer))
    with pytest.raises(CemnodeError, match="--issuer"):
        node.data.patients.erase("Phantom1", "me")
    node.data.patients.erase("Phantom1", "me", "North")
    node.receive(anew(images[0], StudyInstanceUID="1.2", IssuerOfPatientID="South"))
    assert [line.uid for line in node.data.catalogue.search("", None, 9, 0)] == ["1.2", "1.1"]
