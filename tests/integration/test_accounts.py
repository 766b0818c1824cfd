"""Who gets into the console: accounts, sessions, roles, guess limits and HTTPS."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from limits import parse_many
from playwright.sync_api import expect
from requests.adapters import HTTPAdapter

from cemnode.cli.main import main
from cemnode.config import read_config
from cemnode.store.accounts import Role
from cemnode.store.data_folder import open_store
from tests.support.browser import check_layout, chromium, sign_in
from tests.support.certificates import certificate
from tests.support.console import PASSWORD, Visitor, add_users, console_of, nginx, signed_in
from tests.support.peers import LOOPBACK, write_config
from tests.support.simulation import SimulatedNode, simulated_pipeline


@pytest.fixture(autouse=True)
def few_guesses(monkeypatch):
    """Each guess costs a hash. `test_console` tries the real limit."""
    monkeypatch.setattr("cemnode.console.access.passwords.GUESSES", parse_many("2 per hour"))


def trail(node):
    return [f"{event.action}: {event.detail}" for event in node.data.audit.events()]


def test_accounts_are_managed_at_the_command_line(tmp_path, capsys, database):
    config = write_config(tmp_path, 0, 1, node=database, console={"password": PASSWORD})
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    (tmp_path / "short").write_text("short")

    def users(*words, status=0):
        assert main(["users", *map(str, words), "--config", str(config)]) == status
        return "".join(capsys.readouterr())

    made = users("add", "Zoë Lee", "--role", "reader").split()[-1]
    assert PASSWORD not in users("add", "bo", "--password-file", tmp_path / "password")
    assert "already" in users("add", "ZOË LEE", status=2)
    assert "under [console]" in users("add", "Admin", status=2)
    assert "no colon" in users("add", "a:b", status=2)
    assert "8 to" in users("password", "bo", "--password-file", tmp_path / "short", status=2)
    assert "no user" in users("disable", "nobody", status=2)
    users("role", "BO", "--role", "admin")
    users("disable", "bo")
    listed = [tuple(each.values()) for each in json.loads(users("list", "--json"))]
    assert listed == [("bo", "admin", "disabled", None), ("Zoë Lee", "reader", "enabled", None)]
    assert "never" in users("list")

    with open_store(read_config(config).node) as data:
        assert data.accounts.verify("zoe\u0308 lee", made).name == "Zoë Lee"
        assert data.accounts.verify("bo", PASSWORD) is None
        users("enable", "bo")
        assert data.accounts.verify("bo", PASSWORD).password_hash.startswith("scrypt:")
        again = users("password", "Zoë Lee").split()[-1]
        assert data.accounts.verify("Zoë Lee", again)
        assert not data.accounts.verify("Zoë Lee", made)
        assert [event.action for event in data.audit.events()] == ["account"] * 6


def test_a_session_outlasts_a_restart_and_ends_in_every_way_it_should(tmp_path, database):
    with closing(SimulatedNode(tmp_path / "data", simulated_pipeline(), database)) as node:
        add_users(node, "ann")
        with console_of(node) as url:
            ann = signed_in(url, "ANN")
            admin = signed_in(url, "admin")
        node.restart()
        with console_of(node) as ann.url:
            assert ann.is_signed_in()
            copy = Visitor(ann.url)
            copy.cookies = ann.cookies.copy()
            assert "You are signed out" in ann.submit("/account", action="/sign-out").text
            assert not copy.is_signed_in()

            accounts = node.data.accounts
            for change in (
                lambda: accounts.set_role("ann", Role.ADMIN, "a test"),
                lambda: accounts.set_password("ann", PASSWORD, "a test"),
                lambda: accounts.set_disabled("ann", True, "a test"),
            ):
                ann.sign_in("ann")
                assert ann.is_signed_in()
                change()
                assert not ann.is_signed_in()
            assert ann.sign_in("ann").status_code == 403
        with console_of(node, password="another password") as admin.url:
            assert not admin.is_signed_in()


def test_a_session_expires_when_idle_and_at_the_latest_after_its_hours(simulated, monkeypatch):
    clock = SimpleNamespace(time=lambda: now)
    monkeypatch.setattr("cemnode.store.accounts.time", clock)
    now = 0
    with console_of(simulated, idle_minutes=30, session_hours=1) as url:
        busy = signed_in(url, "admin")
        idle = signed_in(url, "admin")
        now = 25 * 60
        assert busy.is_signed_in()
        assert idle.is_signed_in(headers={"X-Refresh": "1"})
        now = 50 * 60
        assert busy.is_signed_in()
        assert not idle.is_signed_in()
        now = 61 * 60
        assert not busy.is_signed_in()


def test_users_change_their_own_password(simulated):
    add_users(simulated, "ann")
    new = {"old": PASSWORD, "new": "a new password", "again": "a new password"}
    with console_of(simulated) as url:
        here = signed_in(url, "ann")
        elsewhere = signed_in(url, "ann")
        assert here.submit("/account", new | {"old": "wrong"}).status_code == 403
        assert here.submit("/account", new | {"again": "another"}).status_code == 400
        assert "password is changed" in here.submit("/account", new).text
        assert here.is_signed_in()
        assert not elsewhere.is_signed_in()
        assert signed_in(url, "admin").submit("/account", new).status_code == 403
    assert simulated.data.accounts.verify("ann", new["new"])


def test_sign_in_leads_back_to_the_page_and_never_to_another_site(simulated):
    with console_of(simulated) as url:
        visitor = Visitor(url)
        form = visitor.get("/?q=a%26b").url.removeprefix(url)
        assert visitor.sign_in("admin", path=form).headers["Location"] == "/?q=a%26b"
        for elsewhere in ("//x.example", "/%5Cx.example", "https://x.example", "/%09/x.example"):
            answer = visitor.sign_in("admin", path=f"/sign-in?next={elsewhere}")
            assert answer.headers["Location"] == "/"
        foreign = Visitor(url)
        token = re.search(r'name="token" value="(.*?)"', visitor.get("/sign-in").text)[1]
        foreign.post("/sign-in", {"name": "admin", "password": PASSWORD, "token": token})
        assert not foreign.is_signed_in()
        assert foreign.sign_in("a\0" * 500, "\0").status_code == 403


def test_guesses_from_one_address_shut_out_only_the_guesser(simulated):
    add_users(simulated, "ann", "bo")
    with console_of(simulated) as url:
        usual = signed_in(url, "ann")
        usual.submit("/account", action="/sign-out")
        guesser = signed_in(url, "bo")  # which makes the browser familiar for bo alone

        def guess(number):
            forged = {"X-Forwarded-For": f"127.0.1.{number}"}
            return Visitor(url).get("/", auth=("Ann", f"guess {number}"), headers=forged)

        with ThreadPoolExecutor(6) as pool:
            answers = sorted(answer.status_code for answer in pool.map(guess, range(6)))
        assert answers == [401] * 2 + [429] * 4
        assert guesser.sign_in("ann").status_code == 429
        assert [Visitor(url).sign_in("nobody").status_code for _ in range(3)] == [403, 403, 429]

        assert usual.sign_in("ann").status_code == 303
        for name in ("bo", "admin"):
            assert Visitor(url).is_signed_in(auth=(name.encode(), PASSWORD.encode()))
    assert f"denied: a wrong password for ann in the console at {LOOPBACK}" in trail(simulated)
    assert not any("guess" in line or "nobody" in line for line in trail(simulated))


class FromAddress(HTTPAdapter):
    def __init__(self, address):
        self.address = address
        super().__init__()

    def init_poolmanager(self, *arguments, **options):
        super().init_poolmanager(*arguments, source_address=(self.address, 0), **options)


def test_https_through_nginx_as_documented(simulated, tmp_path):
    add_users(simulated, "ann")
    authority = certificate(tmp_path, "authority")
    with (
        console_of(simulated, trusted_proxy=LOOPBACK) as console,
        nginx(tmp_path, console, *certificate(tmp_path, "console", authority)) as url,
    ):

        def visitor_at(address):
            visitor = Visitor(url)
            visitor.verify = authority[0]
            visitor.mount("https://", FromAddress(address))
            return visitor

        guesser = visitor_at("127.0.0.2")
        for number, status in enumerate((403, 403, 429)):
            guesser.headers["X-Forwarded-For"] = f"127.0.1.{number}"
            assert guesser.sign_in("ann", "a guess").status_code == status
        assert visitor_at("127.0.0.3").sign_in("ann").status_code == 303
        assert "signed in: ann in the console at 127.0.0.3" in trail(simulated)
        assert guesser.get("/metrics").status_code == 404

        with chromium(ignore_https_errors=True) as page:
            page.goto(url)
            check_layout(page, "sign-in")
            sign_in(page, f"{url}/peers", "ann", PASSWORD)
            expect(page.get_by_text("This page is for admins")).to_be_visible()
            check_layout(page, "forbidden")
            page.get_by_role("link", name="To the first page").click()
            expect(page).to_have_url(f"{url}/account")
            expect(page.get_by_role("link", name="Peers")).to_have_count(0)
            check_layout(page, "account")
            cookies = page.context.cookies()
            assert [(c["secure"], c["httpOnly"], c["sameSite"]) for c in cookies] == [
                (True, True, "Lax")
            ] * 2
            page.get_by_role("button", name="Sign out").click()
            expect(page).to_have_url(f"{url}/sign-in")
