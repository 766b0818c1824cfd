"""STOW-RS destinations."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from cemnode.config.peers import Credentials, Destination
from cemnode.errors import DeliveryError
from cemnode.net.destinations import examine, sender_for
from tests.support.certificates import certificate
from tests.support.peers import LOOPBACK, free_port, orthanc, wait_for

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


@contextmanager
def answering(status, body, location="", keys=None):
    """Yields the server's URL and the headers of the requests it got."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        if keys:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(*keys)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"{'https' if keys else 'http'}://{LOOPBACK}:{server.server_port}", seen
        finally:
            server.shutdown()


FAILED = json.dumps({"00081198": {"Value": [{"00081197": {"Value": [0xA700]}}]}})


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (202, FAILED, "reason 0xA700"),
        (200, FAILED, "reason 0xA700"),
        (200, "<html>Please log in</html>", "named no stored object"),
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
    stored, trust = json.dumps({"00081199": {"Value": [{}]}}), {"authority": authority[0]}
    with answering(200, stored, keys=certificate(tmp_path, "pacs", authority)) as (url, seen):

        def store(tls):
            to = Destination(name="web", url=url, tls=tls, **LOGIN)
            with sender_for("CEMNODE", to).connect([]) as send:
                send(Path(__file__), "")

        for tls in (None, trust | {"server_name": "other.invalid"}):
            with pytest.raises(DeliveryError, match="not trusted"):
                store(tls)
        store(trust)
    assert len(seen) == 1
