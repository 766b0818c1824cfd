"""STOW-RS destinations."""

from pathlib import Path

import pytest

from cemnode.config import read_config
from cemnode.config.peers import Credentials, Destination, OrthancSettings
from cemnode.errors import DeliveryError, Unreachable
from cemnode.net.destinations import examine, sender_for
from cemnode.net.orthanc import open_orthanc
from tests.support.certificates import certificate
from tests.support.destinations import STORED, answering, deliverer, failed, key_object
from tests.support.peers import free_port, orthanc, wait_for

LOGIN = {"user": "node", "password": "pass:word"}
LOCKED = {"AuthenticationEnabled": True, "RegisteredUsers": {"node": "pass:word"}}
REFUSE_REPORTS = """
function ReceivedInstanceFilter(tags)
  if tags.Modality == 'SR' then error('no reports') end
  return true
end
"""


def web(name, url, **more):
    return {"name": name, "url": url + "/dicom-web", **more}


def test_results_reach_orthanc_and_a_refused_report_holds_up_no_capture(start, study, tmp_path):
    (tmp_path / "picky").mkdir()
    (script := tmp_path / "refuse.lua").write_text(REFUSE_REPORTS)
    with (
        orthanc(tmp_path, free_port(), 1, Credentials(**LOGIN).headers, **LOCKED) as whole,
        orthanc(tmp_path / "picky", free_port(), 1, LuaScripts=[str(script)]) as picky,
    ):
        to = [
            web("whole", whole.url, **LOGIN),
            web("picky", picky.url),
            web("anonymous", whole.url),
        ]
        node = start(0, destinations=to)
        node.send(study[8])
        wait_for(lambda: node.trail(study[8]).count("sent") == 3 + 3 + 2)
        wait_for(lambda: node.trail(study[8]).count("delayed") == 2)
        assert (len(whole("/instances")), len(picky("/instances"))) == (3, 2)
        problems = [examine("CEMNODE", Destination(**each)) for each in to]
    assert problems == ["", "", "it answered with HTTP 401; check user and password, or token"]
    assert node.data.outbox.pending_destinations() == {"picky", "anonymous"}


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (202, failed(0xA700), "reason 0xA700"),
        (200, failed(0xA700), "reason 0xA700"),
        (409, failed(45071), "reason 0xB00F"),  # another request is still storing it
        (409, "", "HTTP 409"),
        (200, "<html>Please log in</html>", "named no stored object"),
        (504, "", "gateway lost"),
        (307, "", "HTTP 307"),
    ],
)
def test_only_a_confirmed_object_counts_as_stored(status, body, message, monkeypatch):
    with (
        answering(200, "") as (elsewhere, diverted),
        answering(status, body, elsewhere) as (url, seen),
    ):
        monkeypatch.setenv("HTTP_PROXY", elsewhere)
        sender = sender_for("CEMNODE", Destination(name="web", url=url, token="abc"))
        with sender.connect([]) as send, pytest.raises(DeliveryError, match=message):
            send(Path(__file__), "")
    assert ([headers["Authorization"] for headers in seen], diverted) == (["Bearer abc"], [])


def test_credentials_and_results_go_only_to_a_server_that_proves_its_name(tmp_path):
    authority = certificate(tmp_path, "authority")
    trust = {"authority": authority[0]}
    with answering(200, STORED, keys=certificate(tmp_path, "pacs", authority)) as (url, seen):

        def store(tls):
            deliverer(Destination(name="web", url=url, tls=tls, **LOGIN))(Path(__file__))

        for tls in (None, trust | {"server_name": "other.invalid"}):
            with pytest.raises(DeliveryError, match="not trusted"):
                store(tls)
        assert "its authority" in examine("CEMNODE", Destination(name="web", url=url))
        store(trust)
    assert len(seen) == 1


@pytest.mark.parametrize(("status", "reason"), [(409, 45070), (202, 45070), (409, 0x0111)])
def test_an_object_that_the_server_already_has_counts_as_stored(status, reason, tmp_path):
    with answering(status, failed(reason)) as (url, seen):
        deliverer(Destination(name="web", url=url))(key_object(tmp_path))
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("status", "fix"),
    [(403, "may store"), (404, "root of its DICOMweb"), (500, "root of"), (503, "try again later")],
)
def test_each_fault_has_its_fix(status, fix):
    with answering(status, "") as (url, _):
        assert fix in examine("CEMNODE", Destination(name="web", url=f"{url}/TLS-rejected"))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('token_file = "secret"', ["Bearer old", "Bearer new"]),
        ('user = "u"\npassword_file = "secret"', ["Basic dTpvbGQ=", "Basic dTpuZXc="]),
    ],
)
def test_a_secret_is_read_again_for_each_request(keys, expected, tmp_path):
    secret, path = tmp_path / "secret", key_object(tmp_path)
    secret.write_text("old")
    with answering(200, STORED) as (url, seen):
        (tmp_path / "node.toml").write_text(f'[[destinations]]\nname = "a"\nurl = "{url}"\n{keys}')
        (to,) = read_config(tmp_path / "node.toml").destinations
        with sender_for("CEMNODE", to).connect([]) as send:
            send(path, "")
            secret.unlink()
            with pytest.raises(Unreachable, match="cannot read"):
                send(path, "")
            secret.write_text("new\r\n", "utf-8-sig")
            send(path, "")
    assert [headers["Authorization"] for headers in seen] == expected


def test_a_token_that_turns_invalid_is_neither_sent_nor_quoted(tmp_path):
    (secret := tmp_path / "secret").write_text("old")
    with answering(200, STORED) as (url, seen):
        to = Destination(name="web", url=url, token_file=secret)
        secret.write_text("hidden\nX-Other: header")
        problem = examine("CEMNODE", to)
    assert problem == "a token is one line of ASCII; check user and password, or token"
    assert seen == []


def test_orthanc_gets_the_current_token_and_no_proxy_does(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("old")
    with (
        answering(200, "") as (proxy, diverted),
        answering(200, '{"DicomAet": "PACS"}') as (url, seen),
        open_orthanc(OrthancSettings(url=url, token_file=secret)) as pacs,
    ):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        secret.write_text("new")
        assert pacs.ae_title == "PACS"
    assert ([headers["Authorization"] for headers in seen], diverted) == (["Bearer new"], [])
