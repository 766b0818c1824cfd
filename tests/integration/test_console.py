"""The console, in Chromium and over plain HTTP."""

import os
import re
from pathlib import Path

import pytest
import urllib3
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.images import changed, on_other_side, report_text, with_pixels
from tests.support.nodes import reports
from tests.support.peers import storescp, wait_for

PASSWORD = "correct hörse"
CONSOLE = {"port": 0, "password": PASSWORD}
ADMIN = urllib3.make_headers(basic_auth=f"admin:{PASSWORD}", basic_auth_encoding="utf-8")
MARKUP = '<img src="x">'


def ask(node, path, headers=None, form=None):
    with urllib3.PoolManager(retries=False) as pool:
        method = "POST" if form else "GET"
        return pool.request(method, node.console + path, headers=headers, fields=form)


def photograph(page, name):
    if folder := os.environ.get("CEMNODE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_an_admin_follows_a_study_from_waiting_to_resent(start, study, tmp_path):
    node, requested = start(with_pacs=False, console=CONSOLE), []
    node.send(
        *study[:10],
        changed(study[0], StudyInstanceUID="1.2", SOPInstanceUID="1.3", PatientName=MARKUP),
    )
    node.offer(study[0], sender="<b>MG2</b>")
    expect.set_options(timeout=60_000)
    with chromium(http_credentials={"username": "admin", "password": PASSWORD}) as page:
        page.on("request", lambda request: requested.append(request.url))
        page.goto(node.console)
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
        photograph(page, "console-studies")
        page.get_by_label("Search").fill("research phantom1")
        page.keyboard.press("Enter")
        expect(page.get_by_role("row")).to_have_count(2)
        page.locator("td a").click()

        page.get_by_role("button", name="Analyse now").click()
        wait_for(lambda: "delayed" in node.trail(study[0]))
        page.reload()
        for text in (
            "Left breast: 1 suspicious lesion",
            "L MLO not assessed: no recombined",
            "Connection refused",
        ):
            expect(page.get_by_text(text).first).to_be_visible()
        page.wait_for_load_state()
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 900)")
            == [True] * 4
        )
        photograph(page, "console-study")

        with storescp(tmp_path / "pacs", node.pacs_port) as node.received:
            page.get_by_role("button", name="Resend to pacs").click()
            wait_for(lambda: node.trail(study[0]).count("sent") >= 5)
            page.get_by_role("button", name="Reprocess").click()
            wait_for(lambda: node.trail(study[0]).count("sent") >= 10)
            assert len(reports(node.received())) == 2
            page.get_by_role("link", name="Peers").click()
            page.get_by_role("button", name="Echo").click()
            expect(page.get_by_role("status")).to_contain_text("it answers")
        expect(page.get_by_role("cell", name="<b>MG2</b>")).to_be_visible()
        photograph(page, "console-peers")
        page.get_by_role("link", name="Models").click()
        expect(page.locator("article table").first).to_be_visible()
        photograph(page, "console-models")
    assert all(url.startswith(node.console) for url in requested)


def test_an_admin_compares_copies_excludes_a_stray_and_withdraws(start, study):
    node = start(0.2, console=CONSOLE)
    node.send(study[8], study[11])
    node.settled()
    node.send(on_other_side(study[8]))
    node.settled()
    expect.set_options(timeout=60_000)
    with chromium(http_credentials={"username": "admin", "password": PASSWORD}) as page:

        def press(name):
            page.get_by_role("button", name=name).last.click()

        def reopen():
            node.settled()
            page.goto(f"{node.console}/study?uid={study[8].StudyInstanceUID}")

        reopen()
        expect(page.locator(".differs")).to_contain_text("REC R CC")
        widths = "[...document.querySelectorAll('.copies img')].map(image => image.naturalWidth)"
        wait_for(lambda: all(page.evaluate(widths)))
        photograph(page, "console-held")
        node.send(with_pixels(study[8], study[8].pixel_array * 0))
        press("Keep copy 2")
        expect(page.get_by_text("changed since they were shown")).to_be_visible()
        reopen()
        press("Keep copy 1")
        expect(page.get_by_text("to delete", exact=True)).to_have_count(2)
        photograph(page, "console-confirm")
        assert len(node.data.images.of(node.study(study[8]))) == 4
        press("Delete the others")

        node.send(changed(study[2], PatientID="B", PatientName=MARKUP))
        reopen()
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
        photograph(page, "console-patients")
        page.get_by_role("row", name="stray:").get_by_role("button", name="Exclude").click()
        reopen()
        expect(page.locator("h1 .state")).to_have_text("incomplete")
        press("Withdraw")
        press("Withdraw it")
        reopen()
        expect(page.locator("h1 .state")).to_have_text("withdrawn")
        photograph(page, "console-withdrawn")
    assert "An administrator took them back" in report_text(reports(node.received())[-1])


def test_strangers_foreign_hosts_and_foreign_forms_get_nothing(start, study):
    node = start(with_pacs=False, console=CONSOLE | {"allowed_hosts": ["cem.example"]})
    node.send(study[8])
    story = f"/study?uid={study[8].StudyInstanceUID}"
    for path in ("/", story, "/peers", "/models", "/picture/1?uid=1", "/absent"):
        assert ask(node, path).status == 401
    assert ask(node, "/", ADMIN | {"Host": "rebound.example"}).status == 421
    assert ask(node, "/", ADMIN | {"Host": "cem.example:443"}).status == 200

    page = ask(node, story, ADMIN)
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    for token in ({}, {"token": "guess"}):
        assert ask(node, story, ADMIN, {"action": "analyse now"} | token).status == 403
    assert "requested" not in node.trail(study[8])
    token = {"token": re.search(r'name="token" value="(.*?)"', page.data.decode())[1]}
    assert ask(node, story, ADMIN, {"action": "resend pacs"} | token).status == 409
    assert ask(node, "/study?uid=1%00", ADMIN).status == 404
    assert ask(node, "/?page=99999999999999999999&state=x&q=%00'", ADMIN).status == 200

    wrong = urllib3.make_headers(basic_auth="admin:wrong")
    assert [ask(node, "/", wrong).status for _ in range(21)][-2:] == [401, 429]


def test_pages_hold_each_study_once(start, study, monkeypatch):
    monkeypatch.setattr("cemnode.console.studies.PAGE_SIZE", 2)
    node = start(with_pacs=False, console=CONSOLE)
    node.send(
        *(changed(study[0], StudyInstanceUID=f"1.{n}", SOPInstanceUID=f"2.{n}") for n in range(3))
    )
    pages = [ask(node, f"/?page={number}", ADMIN).data.decode() for number in (1, 2)]
    assert [re.findall(r"uid=1\.(\d)", page) for page in pages] == [["2", "1"], ["0"]]
    assert ["Older" in page for page in pages] == [True, False]


@pytest.mark.parametrize(("reserve", "status"), [(1, 200), (10**9, 503)])
def test_health_readiness_and_metrics(start, study, database, reserve, status):
    node = start(
        with_pacs=False, console=CONSOLE, node=database, limits={"free_disk_megabytes": reserve}
    )
    node.offer(study[8])
    assert (ask(node, "/health").status, ask(node, "/ready").status) == (200, status)
    text = ask(node, "/metrics").data.decode()
    values = {name: float(value) for name, value in re.findall(r"^(cemnode.*) (\S+)$", text, re.M)}
    is_stored = status == 200
    assert (
        values["cemnode_studies_waiting"]
        == (values["cemnode_oldest_waiting_seconds"] > 0)
        == is_stored
    )
    assert values['cemnode_stage_seconds_count{stage="store"}'] == is_stored
    assert values['cemnode_failures_total{kind="object refused"}'] == (not is_stored)
    assert values['cemnode_outbox_objects{destination="pacs",state="failed"}'] == 0
    assert study[8].PatientID not in text
