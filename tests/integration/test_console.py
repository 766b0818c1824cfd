"""The console, in Chromium and over plain HTTP."""

import re
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import urllib3
from playwright.sync_api import expect
from sqlalchemy import select

from cemnode.console.studies import MAX_DRAWINGS
from cemnode.store.sql.tables import Result
from tests.support.browser import check_layout, chromium, sign_in
from tests.support.console import CONSOLE, PASSWORD, as_stored_by_0_3_1, console_of, signed_in
from tests.support.images import changed, on_other_side, report_text, with_pixels
from tests.support.nodes import reports
from tests.support.peers import LOOPBACK, free_port, storescp, wait_for

ADMIN = urllib3.make_headers(basic_auth=f"admin:{PASSWORD}", basic_auth_encoding="utf-8")
MARKUP = '<img src="x">'


def ask(node, path, headers=None, form=None):
    with urllib3.PoolManager(retries=False) as pool:
        method = "POST" if form else "GET"
        return pool.request(method, node.console + path, headers=headers, fields=form)


def test_an_admin_follows_a_study_from_waiting_to_resent(start, study, tmp_path):
    node = start(with_pacs=False, console=CONSOLE)
    requested = []
    node.send(
        *study[:10],
        changed(study[0], StudyInstanceUID="1.2", SOPInstanceUID="1.3", PatientName=MARKUP),
    )
    node.offer(study[0], sender="<b>MG2</b>")
    with chromium() as page:
        page.on("request", lambda request: requested.append(request.url))
        sign_in(page, node.console, "admin", PASSWORD)
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
        check_layout(page, "studies")
        page.get_by_label("Search").fill("research phantom1")
        page.keyboard.press("Enter")
        expect(page.get_by_role("row")).to_have_count(2)
        page.get_by_role("link", name="Research").click()
        expect(page.get_by_text("· 2025-01-01 ·")).to_be_visible()

        page.get_by_role("button", name="Analyse now").click()
        expect(page.get_by_role("status")).to_have_text("Queued for analysis.")
        for text in (  # without a reload
            "Lesion 1, left",
            "Left breast: 1 suspicious lesion",
            "L MLO not assessed: no recombined",
            "Connection refused",
        ):
            expect(page.get_by_text(text).first).to_be_visible()
        widths = "Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))"
        assert [width > 500 for width in page.evaluate(widths)] == [True] * 4
        check_layout(page, "study")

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
        check_layout(page, "peers")
        page.get_by_role("link", name="Models").click()
        expect(page.locator("article table").first).to_be_visible()
        check_layout(page, "models")
    assert all(url.startswith(node.console) for url in requested)


def test_an_admin_compares_copies_excludes_a_stray_and_withdraws(start, study):
    node = start(0.2, console=CONSOLE)
    node.send(study[8], study[11])
    node.settled()
    node.send(on_other_side(study[8]))
    node.settled()
    with chromium() as page:

        def press(name):
            page.get_by_role("button", name=name).last.click()

        def reopen():
            node.settled()
            page.goto(f"{node.console}/study?uid={study[8].StudyInstanceUID}")

        sign_in(page, node.console, "admin", PASSWORD)
        reopen()
        expect(page.locator(".differs")).to_contain_text("REC R CC")
        widths = "[...document.querySelectorAll('.copies img')].map(image => image.naturalWidth)"
        wait_for(lambda: all(page.evaluate(widths)))
        check_layout(page, "held")
        node.send(with_pixels(study[8], study[8].pixel_array * 0))
        press("Keep copy 2")
        expect(page.get_by_text("changed since they were shown")).to_be_visible()
        reopen()
        press("Keep copy 1")
        expect(page.get_by_text("to delete", exact=True)).to_have_count(2)
        check_layout(page, "confirm")
        assert len(node.data.images.of(node.study(study[8]))) == 4
        press("Delete the others")

        node.send(changed(study[2], PatientID="B", PatientName=MARKUP))
        reopen()
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
        check_layout(page, "patients")
        page.get_by_role("row", name="stray:").get_by_role("button", name="Exclude").click()
        reopen()
        expect(page.locator("h1 .state")).to_have_text("incomplete")
        press("Withdraw")
        press("Withdraw it")
        reopen()
        expect(page.locator("h1 .state")).to_have_text("withdrawn")
        check_layout(page, "withdrawn")
    assert "An administrator took them back" in report_text(reports(node.received())[-1])


def test_a_page_keeps_its_focus_as_it_changes_and_its_buttons_across_a_restart(simulated, study):
    simulated.receive(*study)
    simulated.analyse()
    port = free_port()
    with chromium() as page:
        resend = page.get_by_role("button", name="Resend to pacs")
        with console_of(simulated, port=port) as url:
            sign_in(page, f"{url}/study?uid={study[0].StudyInstanceUID}", "admin", PASSWORD)
            # Its destinations take no heat maps, so the pictures are drawn on demand.
            are_drawn = "[...document.images].map(image => image.naturalHeight)"
            assert page.evaluate(are_drawn) == [1000] * 4
            check_layout(page, "study-without-heat-maps")
            resend.focus()
            simulated.deliver()
            expect(page.locator("h1 .state")).to_have_text("complete")
            expect(resend).to_be_focused()
        simulated.restart()
        with console_of(simulated, port=port):
            for _ in range(2):
                with page.expect_navigation():
                    resend.click()
                expect(page.get_by_role("status")).to_contain_text("Queued for sending again")
                simulated.deliver()
            sendings = page.locator("#delivery tr", has_text="pacs").locator("[data-label=Version]")
            expect(sendings).to_have_text(["1", "1, resend 1", "1, resend 2"])

            page.evaluate("document.querySelector('#buttons [name=token]').value = 'stale'")
            page.get_by_role("button", name="Withdraw").click()
            expect(page.get_by_role("status")).to_contain_text("nothing was changed")
            expect(resend).to_be_visible()
    seen = [e.detail for e in simulated.data.audit.events() if e.action == "result shown"]
    assert seen == [f"to admin in the console at {LOOPBACK}"]


def test_a_hanging_destination_is_echoed_once_and_holds_up_no_page(simulated):
    with socket.create_server((LOOPBACK, 0)) as hanging:
        address = {"host": LOOPBACK, "port": hanging.getsockname()[1]}
        to = simulated.config.destinations[0].model_copy(update=address)
        simulated.config = simulated.config.model_copy(update={"destinations": (to,)})
        with console_of(simulated) as url, ThreadPoolExecutor(8) as pool:
            admin = signed_in(url, "admin")
            pages = pool.map(lambda _: admin.submit("/peers", {"echo": "pacs"}), range(8))
            assert all("waiting for its answer" in page.text for page in pages)
            assert admin.get("/health").text == "alive\n"
            hanging.accept()[0].close()
            wait_for(lambda: "pacs, at " in admin.get("/peers").text)
            hanging.setblocking(False)
            with pytest.raises(BlockingIOError):
                hanging.accept()


def test_only_so_many_pictures_wait_for_busy_workers(simulated, study, monkeypatch):
    simulated.receive(study[8])
    simulated.settle()
    waiting = []
    busy = SimpleNamespace(submit=lambda *_: waiting.append(Future()) or waiting[-1])
    monkeypatch.setattr(simulated.pipeline, "workers", busy)
    picture = f"/view/0?uid={study[8].StudyInstanceUID}"
    with console_of(simulated) as url, ThreadPoolExecutor(MAX_DRAWINGS) as pool:
        admin = signed_in(url, "admin")
        answers = pool.map(admin.get, [picture] * MAX_DRAWINGS)
        wait_for(lambda: len(waiting) == MAX_DRAWINGS)
        assert [admin.get(path).status_code for path in (picture, "/health", "/")] == [
            503,
            200,
            200,
        ]
        for future in waiting:
            future.set_result(b"drawn")
        assert {answer.content for answer in answers} == {b"drawn"}


def test_a_result_with_marks_and_no_lesions_shows_its_marks(simulated, study):
    simulated.receive(*study)
    simulated.settle()
    with simulated.data.database.write() as session:
        row = session.scalars(select(Result)).one()
        row.content = as_stored_by_0_3_1(row.content)
    with console_of(simulated) as url:
        admin = signed_in(url, "admin")
        asked = f"?uid={study[0].StudyInstanceUID}"
        page = admin.get(f"/study{asked}").text
        assert admin.get(f"/view/0{asked}").content.startswith(b"\x89PNG")
    assert "Left breast: 2 suspicious marks" in page
    assert "lesion" not in page.lower()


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
