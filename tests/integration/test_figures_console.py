"""The figures and drift, as the console, Prometheus and `cemnode stats` show them."""

import json
from contextlib import closing
from xml.etree import ElementTree

import pytest

from cemnode.cli.main import main
from cemnode.evaluation.exams import ExamState
from cemnode.store.audit import Action
from cemnode.store.evaluation.exams import Exams
from tests.support.browser import check_layout, chromium, sign_in
from tests.support.cohorts import random_exams
from tests.support.console import PASSWORD, add_users, console_of, signed_in
from tests.support.exams import keep_exam
from tests.support.peers import wait_for
from tests.support.simulation import SimulatedNode, simulated_pipeline

PAGES = "/figures", "/figures/roc.svg", "/figures/shadows/next", "/drift", "/drift/drift-1.svg"


@pytest.fixture
def node(tmp_path):
    with closing(SimulatedNode(tmp_path / "data", simulated_pipeline(), evaluation={})) as node:
        yield node


@pytest.fixture
def exams(monkeypatch):
    """The node seems to have kept these. The last is new, from a scanner with an odd name."""
    exams = random_exams(300)
    exams[-1] = exams[-1]._replace(
        scanner="<b>New</b> & 'odd'", kept_at=4e9, state=ExamState.COMPLETE
    )
    monkeypatch.setattr(Exams, "load", lambda *_: exams)
    return exams


def test_an_admin_reads_the_figures_saves_a_plot_and_follows_an_alert(node, exams):
    with console_of(node) as url, chromium() as page:
        sign_in(page, f"{url}/drift", "admin", PASSWORD)
        assert "<b>New</b> & 'odd': a new scanner" in page.inner_text("p.alert")
        check_layout(page, "drift")
        page.get_by_role("link", name="Figures", exact=True).click()
        assert "Drift alerts: 1" in page.inner_text("p.alert")
        check_layout(page, "figures")
        page.get_by_role("link", name="2025-02").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Save as SVG").nth(1).click()
        words = " ".join(ElementTree.parse(download.value.path()).getroot().itertext())
        assert "AUROC" in words and "2025-02" in words
        page.get_by_role("link", name="List the disagreements").click()
        check_layout(page, "disagreements")
        assert page.locator("time").count() > 5
        assert all(day.startswith("2025-02") for day in page.locator("time").all_inner_texts())


def test_readers_and_prometheus_learn_no_result_and_admins_are_recorded(node, exams):
    def revealed():
        return sum(event.action == Action.RESULT_SHOWN for event in node.data.audit.events())

    add_users(node, "ann")
    with console_of(node) as url, signed_in(url, "ann") as ann, signed_in(url, "admin") as admin:
        assert {ann.get(path).status_code for path in PAGES} == {403}
        wait_for(lambda: 'cemnode_drift_alerts{kind="new_scanner"} 1.0' in ann.get("/metrics").text)
        assert "odd" not in ann.get("/metrics").text
        assert "Drift" not in ann.get("/review").text
        assert admin.get("/figures").ok and not revealed()
        assert admin.get("/figures", params={"by": "scanner", "group": exams[-1].scanner}).ok
        assert revealed() == 1
        assert {admin.get(path).status_code for path in PAGES} == {200}
        assert revealed() > 20
        refused = ("?from=soon", "?by=age", "?detector=none", "/none.svg", "/shadows/none")
        statuses = [admin.get(f"/figures{rest}").status_code for rest in refused]
        assert statuses == [400, 400, 409, 404, 404]


def test_stats_of_an_empty_node_and_of_one_exam(node, tmp_path, capsys):
    config = tmp_path / "cemnode.toml"
    stats = ["stats", "--config", str(config)]
    config.write_text("")
    assert main(stats) != 0
    config.write_text("[evaluation]")
    with console_of(node) as url, signed_in(url, "admin") as admin:
        assert admin.get("/figures").ok and admin.get("/drift").ok
    capsys.readouterr()
    assert main([*stats, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (set(figures["confusion"].values()), figures["alerts"]) == ({0}, [])
    keep_exam(node.data, "1.2")
    for _ in range(2):
        assert main([*stats, "--plots", str(tmp_path)]) == 0
    assert "No assessed breast has an outcome" in capsys.readouterr().out
    (tmp_path / "flow.svg").write_text("<svg>mine</svg>")
    assert main([*stats, "--plots", str(tmp_path)]) != 0
    assert (tmp_path / "flow.svg").read_text() == "<svg>mine</svg>"


def test_the_demo_shows_an_evaluation(tmp_path, capsys):
    assert main(["demo", "--evaluation", "2", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "simulated reader 2" in printed and "Shadow stricter" in printed
    assert (tmp_path / "figures" / "roc.svg").exists()
