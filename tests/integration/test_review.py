"""Readers review exams: blind first, blind to each other, and unable to administer."""

import re
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from playwright.sync_api import expect
from prometheus_client import CollectorRegistry
from pydicom.uid import generate_uid
from sqlalchemy import select

from cemnode.config import ConsoleSettings
from cemnode.console.context import Context
from cemnode.console.review.hanging import hang
from cemnode.console.server import application
from cemnode.evaluation.exams import Grade
from cemnode.evaluation.outcomes import KeptOutcome
from cemnode.evaluation.sheets.diagnoses import Diagnosis
from cemnode.phantom.study import DEMO, simulate_study
from cemnode.store.evaluation.worklist import Worklist
from cemnode.store.sql.evaluation_tables import ExamDetail
from cemnode.store.sql.tables import Request
from tests.support.browser import check_layout, chromium, sign_in
from tests.support.console import (
    CONSOLE,
    PASSWORD,
    add_users,
    as_stored_by_0_3_1,
    console_of,
    signed_in,
)
from tests.support.images import LE, REC, changed, note_on, on_other_side
from tests.support.simulation import ReadingModels, SimulatedNode, simulated_pipeline

GRADES = {"bpe-R": 0, "birads-R": "1", "bpe-L": 2, "birads-L": "4B"}
VIEWER = "https://viewer.example/open?study={study_uid}&id={patient_id}"


@pytest.fixture(scope="module")
def images():
    """LE and REC of R CC, R MLO, L CC and L MLO."""
    return simulate_study(replace(DEMO, shape=(356, 300), roles=(LE, REC)))


@pytest.fixture
def open_node(tmp_path):
    with ExitStack() as stack:

        def open_node(database=(), name="data", **evaluation):
            tables = {"evaluation": evaluation, "destinations": []}
            node = SimulatedNode(tmp_path / name, simulated_pipeline(), database, **tables)
            add_users(stack.enter_context(closing(node)), "ann", "bo")
            return node

        yield open_node


@pytest.fixture
def send(images, monkeypatch):
    """Send study `1.N` of January N, in whose left breast the models find a `score`."""
    analyse = ReadingModels.analyse

    def send(node, number, score=0.9, views=slice(None)):
        def scored(self, header, *rasters):
            own = score if header.position.laterality == "L" else 0.1
            values = {"score": own, "view_score": own, "reported": own > 0.5}
            analysis = analyse(self, header, *rasters)
            mark = analysis.findings[0].model_copy(update=values | {"box": (40, 150, 80, 190)})
            return replace(analysis, findings=(mark,))

        monkeypatch.setattr(ReadingModels, "analyse", scored)
        header = {"StudyInstanceUID": f"1.{number}", "StudyDate": f"202501{number:02}"}
        header["PatientID"] = f"P&{number}"
        uids = {
            i.SOPInstanceUID: generate_uid(entropy_srcs=[f"{number} {n}"])
            for n, i in enumerate(images)
        }
        sent = [changed(i, SOPInstanceUID=uids[i.SOPInstanceUID], **header) for i in images[views]]
        node.receive(*sent)
        node.settle()
        return sent

    return send


def exam(number):
    return f"/review/exam?uid=1.{number}"


def grade(visitor, number, grades=GRADES):
    return visitor.submit(exam(number), grades, f"/review/grades?uid=1.{number}")


def finish(visitor, number, fields=()):
    return visitor.submit(exam(number), fields, f"/review/lesions?uid=1.{number}")


def lesion_count(node, number):
    return len(node.data.exams.open(f"1.{number}").result.lesions)


def accepting(node, number):
    return {f"lesion-{n + 1}": "accept" for n in range(lesion_count(node, number))}


def listed(visitor, query=""):
    return [int(n) for n in re.findall(r"uid=1\.(\d+)", visitor.get(f"/review?{query}").text)]


def all_that_is_sent(node, url, visitor):
    """Each route's answers to GET and POST, with what differs between any two nodes taken out."""
    context = Context(node.config, node.data, node.pipeline, CollectorRegistry())
    routes = application(context, ConsoleSettings(**CONSOLE)).url_map
    token = re.search(r'name="token" value="(.*?)"', visitor.get("/account").text)[1]
    opened = node.data.exams.open("1.1")
    capture = node.data.catalogue.latest_outputs("1.1")[-1].sop_instance_uid
    values = {"number": 2, "role": "REC", "capture_uid": capture, "filename": "console.js"}
    query = {"uid": "1.1", "pictures": opened.pictures}
    form = {"token": token, "marks": opened.marks, "action": "analyse again"} | query
    answers = {}
    for rule in routes.iter_rules():
        if rule.endpoint == "account.sign_out":
            continue
        path = re.sub(r"<(?:.*?:)?(\w+)>", lambda name: str(values.get(name[1], 1)), rule.rule)
        for method in rule.methods & {"GET", "POST"}:
            data = form if method == "POST" else None
            answer = visitor.request(method, path, params=query, data=data, allow_redirects=False)
            body = re.sub(
                rb'name="token" value=".*?"|cemnode_free_disk_bytes .*', b"", answer.content
            )
            answers[method, rule.rule] = answer.status_code, answer.headers.get("Location"), body
    return answers


def test_a_blind_reader_gets_the_same_bytes_whatever_the_result_opinions_and_outcome(
    open_node, send
):
    healthy = open_node(name="healthy")
    ill = open_node(name="ill")
    for number in (1, 2):
        send(healthy, number, score=0.2 * number)
        send(ill, number, score=1 - 0.1 * number)
    ill.data.outcomes.store([KeptOutcome("P&1", "L", Diagnosis.MALIGNANT, date(2025, 1, 9))], "me")
    sent = []
    for node in (healthy, ill):
        with console_of(node) as url:
            if node is ill:
                bo = signed_in(url, "bo")
                grade(bo, 1)
                finish(bo, 1, accepting(ill, 1) | {"missed": "0 1 1 50 50"})
                assert ill.data.reviews.of("1.1", "bo").is_finished
            sent.append(all_that_is_sent(node, url, signed_in(url, "ann")))
    assert sent[0] == sent[1]
    statuses = {route: status for route, (status, _, _) in sent[0].items()}
    served = {path for (_, path), status in statuses.items() if status == 200}
    assert served == {
        *("/review", "/review/exam", "/review/picture/<int:number>/<role>", "/account"),
        *("/sign-in", "/static/<path:filename>", "/health", "/ready", "/metrics"),
    }
    assert statuses["POST", "/study"] == statuses["POST", "/peers"] == 403
    trail = [(event.action, event.user_name) for event in ill.data.audit.events()]
    assert {("shown", "ann"), ("denied", "ann"), ("result shown", "bo")} <= set(trail)
    assert ("result shown", "ann") not in trail
    assert "requested" not in dict(trail)


def test_grades_are_final_and_each_reader_sees_only_their_own(open_node, send, database):
    node = open_node(database)
    send(node, 1)
    with console_of(node) as url:
        ann = signed_in(url, "ann")
        bo = signed_in(url, "bo")
        for wrong in ({"bpe-L": 4}, {"bpe-R": "x"}, {"birads-L": "7"}, {"birads-R": None}):
            assert grade(ann, 1, GRADES | wrong).status_code == 409
        assert "Suspicion 0.90" not in ann.get(exam(1)).text
        assert "Suspicion 0.90" in grade(ann, 1).text
        pictures = {"pictures": node.data.exams.open("1.1").pictures}
        assert "cannot be changed" in grade(ann, 1, GRADES | pictures | {"bpe-L": 0}).text
        assert node.data.reviews.of("1.1", "ann").grades == {
            "R": Grade(0, "1"),
            "L": Grade(2, "4B"),
        }

        assert "accept or reject each" in finish(ann, 1).text
        for box in ("", "9 1 1 5 5", "0 1 1 5", "0 1 1 1 1", "0 nan 1 5 5", "0 -9 -9 -1 -1"):
            assert finish(ann, 1, accepting(node, 1) | {"missed": box}).status_code in (400, 409)
        finish(ann, 1, accepting(node, 1) | {"missed": "0 1 1 50 50"})
        assert 'value="0 1.0 1.0 50.0 50.0"' in ann.get(exam(1)).text

        page = grade(bo, 1, GRADES | {"birads-L": "2"}).text
        assert not re.search(r"\bann\b|4B| checked|50\.0 50\.0", page)
        both = signed_in(url, "admin").get("/readings?uid=1.1").text
        assert re.search(r"ann.*BI-RADS 4B.*accepted.*R CC.*bo.*BI-RADS 2.*Has not", both, re.S)


@pytest.mark.parametrize("path", ["/", "/study", "/readings", "/view/0"])
def test_an_admin_who_has_seen_the_result_does_not_count_as_blind(open_node, send, path):
    node = open_node()
    send(node, 1, views=slice(4, 6))
    with console_of(node) as url:
        admin = signed_in(url, "admin")
        has_seen = path != "/"
        assert admin.get(f"{path}?uid=1.1").status_code == 200
        page = admin.get(exam(1)).text
        assert "0.90" not in re.sub(r'tableValues=".*?"', "", page)
        assert ("stored as not blind" in page) == has_seen
        grade(admin, 1, {"bpe-L": 0, "birads-L": "1"})
    assert node.data.reviews.of("1.1", "admin").is_blind != has_seen


def test_the_worklist_follows_readers_corrections_and_withdrawals(open_node, send, database):
    node = open_node(database, readers_per_exam=1)
    sent = {n: send(node, n, score=0.1 * n, views=slice(0, 6)) for n in (3, 1, 4, 2)}
    with console_of(node) as url:
        ann = signed_in(url, "ann")
        bo = signed_in(url, "bo")
        assert listed(ann) == [1, 2, 3, 4]
        assert listed(ann, "q=p%263") == listed(ann, "q=3.1.2025") == [3]
        assert listed(ann, "q=%25%00&page=99999999999999999999") == []
        grade(bo, 3)
        assert (listed(ann), listed(bo)) == ([1, 2, 4], [1, 2, 3, 4])
        grade(ann, 2)
        assert finish(ann, 2).url == url + exam(4)
        assert "No later exam" in ann.get("/review/next?uid=1.4").text
        assert (listed(ann), listed(ann, "show=finished")) == ([1, 4], [2])

        before = {"pictures": node.data.exams.open("1.2").pictures}
        node.receive(note_on(sent[2][1]))
        node.data.studies.request("1.4", Request.WITHDRAW, "a test")
        node.settle()
        assert listed(ann) == [1, 2]
        assert ann.get(exam(4)).status_code == 404
        assert ann.get("/review/picture/0/REC?uid=1.2", params=before).status_code == 404
        assert "Nothing was stored" in grade(bo, 2, GRADES | before).text
        grade(ann, 2)
        assert not node.data.reviews.of("1.2", "ann").is_blind


def test_an_exam_waits_for_its_dispute_before_it_is_listed(open_node, send):
    node = open_node()
    sent = send(node, 1, views=slice(4))
    node.receive(on_other_side(sent[1]))
    node.settle()
    worklist = Worklist(node.data.database, "ann")
    assert node.data.exams.open("1.1").views
    assert worklist.next_after() is None
    node.data.disputes.resolve("1.1", "earlier", "me")
    node.settle()
    assert worklist.next_after() == "1.1"


def test_an_admin_finds_an_exam_and_its_reviews_after_the_files_have_gone(
    open_node, send, database
):
    node = open_node(database)
    for number in (1, 2):
        send(node, number, views=slice(2))
    node.data.retention.expire(0, True)
    with console_of(node) as url:
        grade(signed_in(url, "ann"), 2, {"bpe-R": 0, "birads-R": "4B"})
        admin = signed_in(url, "admin")
        (link,) = re.findall(r"/readings[^\"]*", admin.get("/?q=02.01.2025").text)
        assert "BI-RADS 4B" in admin.get(link).text


def test_marks_without_lesions_are_shown_as_marks(open_node, send):
    node = open_node()
    send(node, 1, views=slice(4, 6))
    with node.data.database.write() as session:
        row = session.scalars(select(ExamDetail)).one()
        row.result = as_stored_by_0_3_1(row.result)
    with console_of(node) as url:
        page = grade(signed_in(url, "ann"), 1, {"bpe-L": 0, "birads-L": "1"}).text
    for shown in ("1 suspicious mark", 'class="mark"', "did not group marks into lesions"):
        assert shown in page


def test_repeats_and_other_views_hang_after_the_standard_ones_at_one_scale(open_node, send):
    node = open_node()
    send(node, 1)
    views = {view.label: view for view in node.data.exams.open("1.1").views}
    lateral = replace(views["R CC"].position, view="LM")
    more = [
        views["R CC"].model_copy(update={"label": "R LM", "position": lateral}),
        views["L CC"].model_copy(update={"label": "L CC #2", "spacing_mm": (0.05, 0.05)}),
    ]
    pairs = hang([views["L MLO"], more[0], views["L CC"], more[1], views["R CC"]])
    labels = [tuple(each and each.view.label for each in (p.right, p.left)) for p in pairs]
    assert labels == [("R CC", "L CC"), (None, "L MLO"), (None, "L CC #2"), ("R LM", None)]
    panels = [panel for pair in pairs for panel in (pair.right, pair.left) if panel]
    widths_mm = [float(p.field.split()[2]) * p.view.extent_mm[1] / p.view.shape[1] for p in panels]
    assert widths_mm == pytest.approx([widths_mm[0]] * 5, rel=0.01)


def test_a_reader_works_through_the_list_in_chromium(open_node, send):
    node = open_node(viewer_url=VIEWER)
    send(node, 1, score=0.2)
    send(node, 2)
    with console_of(node) as url, chromium() as page:

        def press(*keys):
            for key in keys:
                if key != "Enter":
                    page.keyboard.press(key)
                    continue
                with page.expect_navigation():
                    page.keyboard.press(key)

        def view(name):
            return page.get_by_role("img", name=name)

        requested = []
        page.on("request", lambda request: requested.append(request.url))
        sign_in(page, url, "ann", PASSWORD)
        expect(page.get_by_role("navigation")).to_have_text("Review")
        check_layout(page, "worklist")
        press("Enter")

        press("1", "1", "1", "1", "Enter", "Enter")  # a normal exam
        expect(page).to_have_url(url + exam(2))
        assert node.data.reviews.of("1.1", "ann").is_finished
        expect(page.locator(".mark")).to_have_count(0)
        assert "suspici" not in page.content().lower()
        link = page.get_by_role("link", name="Open in the viewer")
        expect(link).to_have_attribute("href", "https://viewer.example/open?study=1.2&id=P%262")
        lefts = [
            view(f"REC {name}").bounding_box()["x"] for name in ("R CC", "L CC", "R MLO", "L MLO")
        ]
        assert lefts == sorted(lefts)
        check_layout(page, "exam-blind")

        whole = view("REC R CC").screenshot()
        for keys in ("l", "+", "s"):
            press(keys)
            page.evaluate(
                "Promise.all([...document.querySelectorAll('image')].map(i => i.decode()))"
            )
            assert page.locator(".R:visible svg").first.screenshot() != whole
        assert view("LE R CC").get_attribute("viewBox") == view("REC R CC").get_attribute("viewBox")
        check_layout(page, "exam-both")
        press("s", "Escape")
        assert view("REC R CC").screenshot() == whole
        x, y = centre(view("REC R CC").bounding_box())
        drag(page, (x, y), (x, y - 120), button="right")
        expect(page.get_by_label("Level")).to_have_value("0.3")
        assert view("REC R CC").screenshot() != whole
        page.mouse.wheel(0, -100)
        expect(page.locator(".zoomed")).to_have_count(2)
        press("Escape", "v")
        expect(page.locator(".zoomed")).to_have_count(0)
        expect(view("REC R MLO")).to_be_hidden()
        expect(page.get_by_role("alert")).to_be_hidden()

        press("2", "6", "Backspace", "2", "3", "4", "c", "Enter")
        expect(page.locator("[data-role=REC] .mark")).to_have_count(2)
        page.mouse.dblclick(*centre(view("REC R MLO").bounding_box()))
        for name in ("REC L CC", "REC R MLO"):
            press("d")
            x, y = centre(view(name).bounding_box())
            drag(page, (x + 40, y + 30), (x, y))
        page.get_by_role("button", name="Remove").first.click()
        expect(page.locator("#drawn")).to_contain_text("Drawn on R MLO")
        drawn = view("REC R MLO").locator("rect").bounding_box()
        assert centre(drawn) == pytest.approx((x + 20, y + 15), abs=1)
        in_crop = page.locator("#drawn input").input_value().split()[1:]
        press(*"r" * lesion_count(node, 2))
        check_layout(page, "exam-lesions")
        press("Enter")
        expect(page.get_by_text("No exam is waiting")).to_be_visible()

        assert page.goto(f"{url}/study?uid=1.2").status == 403
        sign_in(page, f"{url}/sign-in?next=/study?uid=1.2", "admin", PASSWORD)
        page.get_by_role("link", name="Reviews").click()
        expect(page.locator("[data-role=REC] .drawn rect")).to_have_count(1)
        check_layout(page, "exam-readings")
        page.route("**/review/picture/**", lambda route: route.abort())
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("could not be loaded")
    assert all(each.startswith(url) for each in requested)

    review = node.data.reviews.of("1.2", "ann")
    assert review.grades == {"R": Grade(1, "2"), "L": Grade(2, "4C")}
    assert review.is_blind
    assert {verdict.is_accepted for verdict in review.verdicts} == {False}
    ((label, side, box),) = review.missed
    assert (label, side) == ("R MLO", "R")
    (kept,) = [each for each in node.data.exams.open("1.2").views if each.label == label]
    assert kept.boxes_to_crop(box)[0] == pytest.approx(np.array(in_crop, float))


def drag(page, start, end, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end)
    page.mouse.up(button=button)


def centre(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
