"""The console of a simulated node, its visitors, and nginx in front of it."""

import html
import json
import re
from contextlib import contextmanager
from pathlib import Path

import requests
from prometheus_client import CollectorRegistry

from cemnode.config import ConsoleSettings
from cemnode.console.server import run_console
from cemnode.store.accounts import Role
from tests.support.peers import LOOPBACK, free_port, server

PASSWORD = "correct hörse"
CONSOLE = {"port": 0, "password": PASSWORD}
TLS_PAGE = Path(__file__).parents[2] / "docs" / "tls.md"


def console_of(node, **settings):
    """A context that serves the console of a `SimulatedNode`, and yields its URL."""
    config = node.config.model_copy(update={"console": ConsoleSettings(**CONSOLE | settings)})
    return run_console(config, node.data, node.pipeline, CollectorRegistry())


def add_users(node, *names, role=Role.READER):
    for name in names:
        node.data.accounts.add(name, role, PASSWORD, "a test")


def as_stored_by_0_3_1(result_json):
    """The result with its marks, and without lesions."""
    result = json.loads(result_json)
    del result["lesions"], result["score"]
    for breast in result["breasts"].values():
        del breast["lesion_count"]
    for view in result["views"]:
        for finding in view["findings"]:
            del finding["lesion"]
    return json.dumps(result)


class Visitor(requests.Session):
    """Asks as a browser does, and keeps cookies. Paths are under `url`."""

    def __init__(self, url):
        super().__init__()
        self.url = url
        self.trust_env = False
        self.headers.update({"Accept": "text/html", "Connection": "close"})

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=60, **options)

    def submit(self, path, fields=(), action=None, **options):
        """Get a page, and post its hidden fields and `fields` to `action`, or else to `path`."""
        page = self.get(path)
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]+)"', page.text)
        form = {name: html.unescape(value) for name, value in hidden} | dict(fields)
        return self.post(action or path, form, headers={"Referer": page.url}, **options)

    def sign_in(self, name, password=PASSWORD, path="/sign-in"):
        """The answer is 303 if that worked."""
        return self.submit(path, {"name": name, "password": password}, allow_redirects=False)

    def is_signed_in(self, **options):
        return self.get("/account", allow_redirects=False, **options).status_code == 200


def signed_in(url, name):
    visitor = Visitor(url)
    assert visitor.sign_in(name).status_code == 303
    return visitor


@contextmanager
def nginx(folder, console_url, certificate, key):
    """Run the `server` block of the documentation on loopback. Yields its URL."""
    port = free_port()
    block = re.search(r"```nginx\n(.*?)```", TLS_PAGE.read_text(), re.S)[1]
    own = {
        "listen 443": f"listen {LOOPBACK}:{port}",
        "/etc/ssl/certs/cem.example.pem": certificate,
        "/etc/ssl/private/cem.example.key": key,
        "http://127.0.0.1:8080": console_url,
    }
    for documented, used in own.items():
        assert documented in block
        block = block.replace(documented, used)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ {temporary}\n{block} }}"
    )
    command = ["/usr/sbin/nginx", "-e", "stderr", "-c", folder / "nginx.conf"]
    with server(command, port, folder / "nginx.log"):
        yield f"https://{LOOPBACK}:{port}"
