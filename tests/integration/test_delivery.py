"""The outbox."""

import socket

import pytest
from pydicom.uid import ExplicitVRLittleEndian, KeyObjectSelectionDocumentStorage
from pynetdicom import AE, evt
from pynetdicom.dsutils import encode

from cemnode.config.peers import Destination
from cemnode.net.destinations import examine
from cemnode.net.scu import DicomSender
from cemnode.phantom.study import write_study
from cemnode.reports.kinds import SOP_CLASSES, OutputKind
from tests.support.destinations import deliverer, key_object
from tests.support.nodes import scripted_pacs
from tests.support.peers import LOOPBACK, free_port, storescp, wait_for


def test_a_refused_object_is_sent_again_and_the_others_are_not(start, study, database):
    node, attempts = start(0, with_pacs=False, node=database), []

    def store(event):
        attempts.append(event.request.AffectedSOPInstanceUID)
        return {1: 0xA700, 2: 0xB000}.get(len(attempts), 0)

    with scripted_pacs(node.pacs_port, store):
        node.send(study[8])
        wait_for(lambda: len(attempts) >= 4 and not node.data.outbox.pending_destinations())
    assert (len(attempts), len(set(attempts)), attempts[-1]) == (4, 3, attempts[0])


def test_an_object_that_makes_the_pacs_abort_holds_up_no_other(start, study):
    node = start(0, with_pacs=False)

    def store(event):
        if event.request.AffectedSOPClassUID == SOP_CLASSES[OutputKind.SR]:
            event.assoc.abort()
        return 0

    with scripted_pacs(node.pacs_port, store):
        node.send(study[8])
        wait_for(lambda: node.trail(study[8]).count("sent") == 2)
    assert node.data.outbox.pending_destinations() == {"pacs"}


def test_a_refused_class_affects_only_its_output(start, study):
    node, classes = start(0, with_pacs=False), []

    def store(event):
        classes.append(event.request.AffectedSOPClassUID)
        return 0

    with scripted_pacs(node.pacs_port, store, [SOP_CLASSES[OutputKind.HEATMAP]]):
        node.send(study[8])
        wait_for(lambda: node.trail(study[8]).count("sent") == 2)
    assert classes == [SOP_CLASSES[OutputKind.HEATMAP]] * 2
    assert any("does not accept Comprehensive 3D SR" in e.detail for e in node.data.audit.events())


def test_a_destination_that_never_answers_delays_no_other(start, study):
    with socket.create_server((LOOPBACK, 0)) as mute:
        port = mute.getsockname()[1]
        node = start(
            0, destinations=[{"name": "mute", "ae_title": "M", "host": LOOPBACK, "port": port}]
        )
        node.send(study[8])
        wait_for(lambda: node.trail(study[8]).count("sent") == 3)
        assert "delayed" not in node.trail(study[8])  # its first attempt has not even timed out
        assert node.data.outbox.pending_destinations() == {"mute"}


def test_a_long_outage_ends_in_a_failure_that_is_kept_and_can_be_resent(
    start, study, database, tmp_path
):
    node = start(0, False, node=database | {"retry_hours": 1e-4, "retention_days": 1e-5})
    node.send(study[8])
    wait_for(lambda: "not sent" in node.trail(study[8]))
    assert node.data.outbox.pending_destinations() == set()
    assert node.data.retention.expire(0, including_older_releases=True) == 0

    issued = {
        each.sop_instance_uid for each in node.data.studies.history(node.study(study[8])).issued
    }
    with storescp(tmp_path / "pacs", node.pacs_port) as node.received:
        assert node.data.outbox.resend(study[8].StudyInstanceUID, node.config, "", "me") == 3
        assert {received.SOPInstanceUID for received in node.settled()} == issued
    wait_for(lambda: not node.files())


@pytest.mark.parametrize("parts", [0, 1, 2, 7, 100])
def test_an_object_arrives_whole_in_pdus_of_the_agreed_size(study, tmp_path, parts):
    """With one part or two, the last PDU is exactly full. 0 is a peer without a limit."""
    image, received, lengths = study[8], [], []
    content, pacs = encode(image, False, True), AE("PACS")
    pacs.maximum_pdu_size = parts and len(content) // parts + 6
    pacs.add_supported_context(image.SOPClassUID, ExplicitVRLittleEndian)
    handlers = [
        (evt.EVT_C_STORE, lambda event: received.append(event.request.DataSet.getvalue()) or 0),
        (evt.EVT_PDU_RECV, lambda event: lengths.append(event.pdu.pdu_length)),
    ]
    server = pacs.start_server((LOOPBACK, 0), False, evt_handlers=handlers)
    to = Destination(name="pacs", ae_title="PACS", host=LOOPBACK, port=server.server_address[1])
    try:
        with DicomSender("CEMNODE", to).connect([image.SOPClassUID]) as send:
            send(*write_study([image], tmp_path), image.SOPClassUID)
    finally:
        server.shutdown()
    assert received == [content]
    assert max(lengths) == (pacs.maximum_pdu_size or len(content) + 6)


def test_an_object_that_the_pacs_already_has_counts_as_stored(tmp_path):
    to = Destination(name="pacs", ae_title="PACS", host=LOOPBACK, port=free_port())
    requests = []

    def store(event):
        requests.append(event.request)
        return 0x0111

    with scripted_pacs(to.port, store, [KeyObjectSelectionDocumentStorage]):
        deliverer(to)(key_object(tmp_path))
    assert len(requests) == 1


def test_each_fault_has_its_fix(start):
    port = start(with_pacs=False).port  # any DICOM provider that checks both titles

    def problem(calling="MODALITY", **keys):
        to = {"name": "pacs", "ae_title": "CEMNODE", "host": LOOPBACK, "port": port} | keys
        return examine(calling, Destination(**to))

    assert problem() == ""
    assert problem("OTHER").endswith("have it accept the AE title OTHER")
    assert problem(ae_title="OTHER").endswith("correct its ae_title")
    assert problem(port=free_port()).endswith("any firewall between")
    assert "speaks TLS on this port" in problem(tls={})


def test_a_destination_of_presentation_states_alone_must_take_withdrawals():
    to = Destination(name="p", ae_title="PACS", host=LOOPBACK, port=free_port(), outputs=["gsps"])
    with scripted_pacs(to.port, print, [SOP_CLASSES[OutputKind.GSPS]]):
        assert "refuses the captures that withdraw" in examine("CEMNODE", to)


def test_outputs_that_cannot_be_written_are_built_again(start, study):
    node = start(0)
    (blocked := node.data.outbox.spool.root).touch()
    node.send(study[8])
    wait_for(lambda: "delayed" in node.trail(study[8]))
    blocked.unlink()
    assert len(node.settled()) == len(list(node.data.outbox.spool.names())) == 3
