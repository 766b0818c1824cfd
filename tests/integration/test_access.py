"""Who is let in, and what a peer can make the node hold."""

import socket
import struct
from contextlib import ExitStack

import pytest
from pydicom import uid
from pynetdicom import AE

from cemnode.errors import ConfigError
from cemnode.net.internals import connection_of
from cemnode.reports.kinds import SOP_CLASSES
from tests.support.certificates import certificate
from tests.support.images import changed
from tests.support.peers import LOOPBACK, dcmtk, free_port, storescp, wait_for

VERIFICATION = "1.2.840.10008.1.1"


def echo(port, calling="MODALITY", called="CEMNODE", options=()):
    return dcmtk("echoscu", *options, "-aet", calling, "-aec", called, LOOPBACK, port)


def associate(port):
    sender = AE("MODALITY")
    sender.add_requested_context(VERIFICATION)
    return sender.associate(LOOPBACK, port, ae_title="CEMNODE")


def is_closed_by_peer(connection):
    connection.settimeout(30)
    try:
        return b"" in (connection.recv(100), connection.recv(100))  # an A-ABORT may come first
    except ConnectionError:
        return True


def test_only_listed_titles_at_their_addresses_are_answered(start):
    sources = [
        {"ae_title": "NEAR", "addresses": ["192.0.2.7", "127.0.0.0/8"]},
        {"ae_title": "FAR", "addresses": ["192.0.2.0/24"]},
    ]
    node = start(with_pacs=False, sources=sources)
    assert echo(node.port).returncode == echo(node.port, "NEAR").returncode == 0
    for calling in ("STRANGER", "STRANGER", "FAR"):
        assert "Calling AE Title Not Recognized" in echo(node.port, calling).stderr
    assert "Called AE Title Not Recognized" in echo(node.port, called="OTHER").stderr

    def refusals():
        return {(each.calling, each.called): each.count for each in node.data.audit.refusals()}

    expected = {("STRANGER", "CEMNODE"): 2, ("FAR", "CEMNODE"): 1, ("MODALITY", "OTHER"): 1}
    wait_for(lambda: refusals() == expected)


def test_associations_are_limited_and_probes_and_silent_peers_take_no_place(start):
    port = start(with_pacs=False, limits={"associations": 2}).port
    with ExitStack() as stack:
        for _ in range(20):
            socket.create_connection((LOOPBACK, port)).close()
            stack.enter_context(socket.create_connection((LOOPBACK, port)))
        first, second = associate(port), associate(port)
        assert "Local Limit Exceeded" in echo(port).stderr
        first.release()
        assert echo(port).returncode == 0
        second.release()


def test_idle_stalled_and_oversized_peers_are_dropped(start):
    port = start(with_pacs=False, limits={"idle_seconds": 1}).port
    idle = associate(port)
    for opening in (
        b"",
        struct.pack(">BBL", 1, 0, 500) + b"half",
        struct.pack(">BBL", 1, 0, 2**31),
    ):
        with socket.create_connection((LOOPBACK, port)) as connection:
            connection.sendall(opening)
            assert is_closed_by_peer(connection)
    wait_for(lambda: not idle.is_established)
    assert echo(port).returncode == 0


def test_a_garbled_or_oversized_message_ends_its_association_and_frees_the_place(start):
    port = start(with_pacs=False, limits={"associations": 1}).port

    def command_part(flags, value):
        return struct.pack(">BxLLBB", 4, len(value) + 6, len(value) + 2, 1, flags) + value

    for message in (
        command_part(3, b"garbled"),
        command_part(1, bytes(40_000)) * 3,
        struct.pack(">BxL", 4, 2**31),
    ):
        association = wait_for(lambda: (each := associate(port)).is_established and each, 20)
        connection_of(association).sendall(message)
        association.join(20)
        assert association.is_aborted
    wait_for(lambda: echo(port).returncode == 0, 20)


def test_connections_that_end_without_a_request_give_up_their_places_at_once(start):
    port = start(with_pacs=False, limits={"associations": 1}).port
    for _ in range(70):  # past the 65 connections that one address may have
        with socket.create_connection((LOOPBACK, port)) as connection:
            connection.sendall(b"\x01")
            connection.shutdown(socket.SHUT_WR)
            assert is_closed_by_peer(connection)
    assert echo(port).returncode == 0


def test_objects_past_a_limit_are_refused_with_the_reason_and_leave_nothing(start, study):
    node = start(with_pacs=False, limits={"object_megabytes": 1, "objects_per_study": 2})
    large = changed(study[8], PixelData=bytes(1_500_000))
    assert "past the limit of 1 MB" in node.offer(large, options=["-d"]).stderr
    assert node.offer(changed(large, PixelData=bytes(9_000_000))).returncode != 0
    wait_for(lambda: node.files() == [])
    assert "limit of 2 objects" in node.offer(*study[:3], options=["-d"]).stderr
    assert len(node.files()) == 2
    assert [event.action for event in node.data.audit.events()].count("refused") >= 2


def test_low_disk_is_out_of_resources_before_anything_is_written(start, study):
    node = start(with_pacs=False, limits={"free_disk_megabytes": 10**9})
    reply = node.offer(study[8], options=["-d"]).stderr
    assert "0xa700" in reply.lower()
    assert "low disk" in reply
    assert not (node.config.node.data_dir / "images").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_uid_becomes_a_path(start, study, tmp_path):
    node, sender = start(quiet_seconds=0), AE("MODALITY")
    escape = "../../../escape"
    image = changed(study[8], StudyInstanceUID=escape, SeriesInstanceUID="/", SOPInstanceUID=escape)
    sender.add_requested_context(image.SOPClassUID, uid.ExplicitVRLittleEndian)
    association = sender.associate(LOOPBACK, node.port, ae_title="CEMNODE")
    assert association.send_c_store(image).Status == 0
    association.release()
    node.analysed()
    assert node.result(image).status == "complete"
    assert not list(tmp_path.parent.rglob("*escape*"))


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority, other = certificate(folder, "authority"), certificate(folder, "other")
    made = {name: certificate(folder, name, authority) for name in ("node", "peer")}
    return made | {"authority": authority[0], "stranger": certificate(folder, "stranger", other)}


def dcmtk_tls(keys, name):
    return ["+tls", keys[name][1], keys[name][0], "+cf", keys["authority"]]


def own(keys):
    return dict(zip(("certificate", "key"), keys["node"], strict=True))


def test_tls_in_and_out_with_client_certificates(start, study, keys, tmp_path):
    node = start(
        0,
        with_pacs=False,
        node={"tls": own(keys) | {"client_authority": keys["authority"]}},
        destinations={"tls": own(keys) | {"authority": keys["authority"]}},
    )
    with socket.create_connection((LOOPBACK, node.port)) as stalled:
        stalled.sendall(b"\x16")  # a handshake that never ends must hold up nobody
        for options in ([], ["+tla", "+cf", keys["authority"]], dcmtk_tls(keys, "stranger")):
            assert echo(node.port, options=options).returncode != 0
        with storescp(tmp_path / "pacs", node.pacs_port, *dcmtk_tls(keys, "peer")) as node.received:
            assert node.offer(study[8], options=dcmtk_tls(keys, "peer")).returncode == 0
            assert {o.SOPClassUID for o in node.settled()} < set(SOP_CLASSES.values())
            assert len(node.received()) == 3
    assert all(refusal.reason.startswith("TLS") for refusal in node.data.audit.refusals())


def test_results_go_to_no_peer_that_cannot_prove_its_name(start, study, keys, tmp_path):
    trust, ports = {"authority": keys["authority"]}, [free_port(), free_port()]
    second = {"name": "misnamed", "ae_title": "PACS", "host": LOOPBACK, "port": ports[1]}
    second["tls"] = trust | {"server_name": "pacs.invalid"}
    first = second | {"name": "untrusted", "port": ports[0], "tls": trust}
    node = start(0, node={"tls": own(keys)}, destinations=[first, second])
    with (
        storescp(tmp_path / "a", ports[0], *dcmtk_tls(keys, "stranger"), "-ic") as untrusted,
        storescp(tmp_path / "b", ports[1], *dcmtk_tls(keys, "peer"), "-ic") as misnamed,
    ):
        assert node.offer(study[8], options=["+tla", "+cf", keys["authority"]]).returncode == 0
        wait_for(lambda: sum("not trusted" in e.detail for e in node.data.audit.events()) == 2)
        assert untrusted() == misnamed() == []


def test_a_key_that_does_not_fit_is_named(start, keys):
    with pytest.raises(ConfigError, match=r"peer\.key"):
        start(with_pacs=False, node={"tls": own(keys) | {"key": keys["peer"][1]}})
