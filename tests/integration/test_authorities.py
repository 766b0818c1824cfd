"""Every Python version, and every kind of peer, accepts the same TLS authorities."""

import ssl
from contextlib import suppress

import pytest

from cemnode.config.peers import ClientTls, OrthancSettings, ServerTls
from cemnode.errors import CemnodeError
from cemnode.net.orthanc import open_orthanc
from cemnode.net.tls import client_context, server_context
from tests.support.certificates import certificate
from tests.support.destinations import answering
from tests.support.peers import LOOPBACK

DEFAULT_FLAGS = {
    "3.11": ssl.VERIFY_X509_TRUSTED_FIRST,
    "3.13": ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_STRICT,
}


@pytest.fixture(params=DEFAULT_FLAGS)
def python_version(request, monkeypatch):
    create = ssl.create_default_context

    def create_as_that_version(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags = DEFAULT_FLAGS[request.param]
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_as_that_version)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """The authority that is trusted, and the peer's keys."""
    folder = tmp_path_factory.mktemp("keys")
    plain = certificate(folder, "plain", extensions=[])  # without the key usage that 3.13 wants
    issuing = certificate(folder, "issuing", plain, ["keyUsage=keyCertSign"])
    of_plain = certificate(folder, "of_plain", plain)
    of_issuing = certificate(folder, "of_issuing", issuing)
    return {
        "home-made": (plain[0], of_plain),
        "intermediate": (issuing[0], of_issuing),
        "the peer itself": (of_plain[0], of_plain),
        "another": (issuing[0], of_plain),
    }


def shake_hands(authority, keys):
    """Both sides show `keys` and verify the other against `authority`."""
    identity = {"certificate": keys[0], "key": keys[1]}
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context(ClientTls(authority=authority, **identity))
    server = server_context(ServerTls(client_authority=authority, **identity))
    ends = [
        client.wrap_bio(to_client, to_server, server_hostname=LOOPBACK),
        server.wrap_bio(to_server, to_client, server_side=True),
    ]
    for end in ends * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return [end.getpeercert()["subjectAltName"] for end in ends]


def orthanc_title(authority, keys):
    with (
        answering(200, '{"DicomAet": "PACS"}', keys=keys) as (url, _),
        open_orthanc(OrthancSettings(url=url, authority=authority)) as orthanc,
    ):
        return orthanc.ae_title


@pytest.mark.parametrize("case", ["home-made", "intermediate", "the peer itself"])
def test_any_certificate_of_the_chain_can_be_the_authority(python_version, cases, case):
    assert shake_hands(*cases[case]) == [(("IP Address", LOOPBACK),)] * 2
    assert orthanc_title(*cases[case]) == "PACS"


def test_a_certificate_outside_the_chain_cannot(python_version, cases):
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(*cases["another"])
    with pytest.raises(CemnodeError, match="cannot reach Orthanc"):
        orthanc_title(*cases["another"])
