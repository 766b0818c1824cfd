"""The admin's commands."""

import io
import json
import re
import socket
import stat
import subprocess
import sys

import pytest
from pydicom import dcmread

from cemnode.cli.main import main
from cemnode.config import read_config
from cemnode.phantom.study import write_study
from cemnode.reports.kinds import SOP_CLASSES, OutputKind
from cemnode.store.data_folder import open_store
from tests.support.images import changed, on_other_side, report_text
from tests.support.nodes import reports, scripted_pacs
from tests.support.peers import LOOPBACK, free_port, serve, storescu, wait_for, write_config


@pytest.fixture
def run(capsys):
    def run(arguments, status=0):
        assert main(list(map(str, arguments))) == status, capsys.readouterr()
        printed = capsys.readouterr()
        return json.loads(printed.out) if arguments.count("--json") else printed.out + printed.err

    return run


def test_help_imports_no_library():
    script = "import sys, cemnode.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numpy", "pydantic", "pydicom", "sqlalchemy"}.isdisjoint(modules)


def test_init_writes_a_configuration_with_a_private_password_and_overwrites_none(run, tmp_path):
    path = tmp_path / "etc" / "cemnode.toml"
    printed = run(["init", "--config", path])
    console = read_config(path).console
    assert console.host == LOOPBACK
    assert console.password.get_secret_value() not in printed + path.read_text()
    assert stat.S_IMODE(path.with_name("console-password").stat().st_mode) == 0o600
    assert "exists already" in run(["init", "--config", path], 2)
    assert "no node has run" in run(["studies", "list", "--config", path], 2)


def test_check_says_how_to_fix_each_problem_and_creates_nothing(run, tmp_path):
    ports = {name: free_port() for name in ("pacs", "dead", "picky")}
    more = [
        {"name": n, "ae_title": "PACS", "host": LOOPBACK, "port": ports[n]}
        for n in ("dead", "picky")
    ]
    config = write_config(tmp_path, 0, ports["pacs"], destinations=more, models={"bpe": "absent"})
    with (
        scripted_pacs(ports["pacs"], print),
        scripted_pacs(ports["picky"], print, [SOP_CLASSES[OutputKind.SR]]),
    ):
        lines = run(["check", "--config", config], 1)
        assert "ok       destination pacs" in lines
        assert "Connection refused; check its address" in lines
        assert "it refuses heatmap; enable that SOP class" in lines
        assert "PROBLEM  models: cannot use the bundle" in lines
        assert "All is well" in run(["check", "--config", write_config(tmp_path, 0, ports["pacs"])])
    assert not (tmp_path / "data").exists()


def test_check_takes_a_busy_port_for_the_nodes_only_while_the_node_runs(run, tmp_path):
    with socket.create_server((LOOPBACK, 0)) as other, scripted_pacs(pacs := free_port(), print):
        config = write_config(tmp_path, other.getsockname()[1], pacs)
        with open_store(read_config(config).node, serving=True):
            assert "All is well" in run(["check", "--config", config])
        assert "another program listens" in run(["check", "--config", config], 1)


def test_inspect_explains_roles_and_pairs_without_patient_data(run, study, tmp_path):
    unknown = changed(
        study[11], ImageType="DERIVED\\PRIMARY\\\\IODINE", SeriesDescription="Mrs Private"
    )
    write_study([*study[6:9], unknown], tmp_path / "Mrs Private")
    (tmp_path / "Mrs Private" / "notes.txt").write_text("")
    printed = run(["inspect", tmp_path])
    assert "File 3: REC L CC; its Image Type has SUBTRACTION" in printed
    assert "View L CC: REC is file 3; LE is file 1, by a" in printed
    assert "View L MLO, file 4, not assessed: its Image Type does not tell" in printed
    for secret in ("Private", "Phantom", "2025", "1970", study[8].SOPInstanceUID[:12]):
        assert secret not in printed

    config = write_config(tmp_path, 0, 1, rules=[{"role": "REC", "match": {"ImageType": "IODINE"}}])
    assert "File 4: REC L MLO; site rule 1" in run(["inspect", tmp_path, "--config", config])


def test_a_study_is_listed_shown_resent_reprocessed_and_deleted(run, start, study, database):
    node, uid = start(node=database), study[8].StudyInstanceUID
    node.send(changed(study[8], SpecificCharacterSet="ISO_IR 192", PatientName="MÜLLER^Zoë\x9b2J"))

    def listed(*words):
        return [line["state"] for line in run(node.arguments("studies", "list", "--json", *words))]

    assert (
        listed("müller,", "zoë")
        == listed("2025-01-01")
        == listed(uid, "--state", "waiting")
        == ["waiting"]
    )
    assert listed("%") == listed("--state", "complete") == listed("--offset", 1) == []
    assert "MÜLLER^Zoë?2J" in run(node.arguments("studies", "list"))
    assert "--force" in run(node.arguments("studies", "delete", uid), 2)
    assert "no result" in run(node.arguments("studies", "resend", uid), 2)

    for version in (1, 2):
        run(node.arguments("studies", "reprocess", uid))
        assert len(reports(node.settled())) == version
    assert (
        "Queued 3"
        in run(node.arguments("studies", "resend", uid, "--to", "pacs", "--json"))["done"]
    )
    assert len(node.settled()) == 6
    story = run(node.arguments("studies", "show", uid, "--json"))
    assert (story["state"], story["images"][0]["use"]) == ("incomplete", "analysed as L CC")
    assert [each["state"] for each in story["deliveries"]] == ["sent"] * 9
    assert "Missing views: R CC" in run(node.arguments("studies", "show", uid))

    run(node.arguments("studies", "delete", uid, "--forget"))
    assert (listed(), node.files(), node.data.studies.was_reported(uid)) == ([], [], False)
    assert "has no study" in run(node.arguments("studies", "show", uid), 2)
    trail = run(node.arguments("audit", "--study", uid))
    assert "deleted: the study with 7 files" in trail
    assert "MÜLLER" not in trail


def test_an_admin_resolves_excludes_withdraws_exports_and_erases(run, start, study, tmp_path):
    node = start(0)
    uid = study[8].StudyInstanceUID

    def command(*words, status=0):
        return run(node.arguments(*words), status)

    def latest():
        return reports(node.settled())[-1]

    node.send(study[8], study[11], on_other_side(study[8]))
    node.settled()
    shown = command("studies", "show", uid)
    assert re.search(r"Role, side and view +REC L CC +REC R CC", shown)
    assert "Next: Compare the copies" in shown
    assert "changed" in command("studies", "resolve", uid, "--keep", 1, "--shown", "old", status=2)
    command(
        "studies", "resolve", uid, "--keep", 1, "--shown", re.search(r"--shown (\w+)", shown)[1]
    )
    assert "lesion on L CC, L MLO" in report_text(latest())
    command("studies", "exclude", uid, "--image", study[8].SOPInstanceUID)
    assert "lesion on L MLO" in report_text(latest())
    command("studies", "withdraw", uid)
    assert "WITHDRAWN" in latest().SeriesDescription
    assert command("studies", "list", "--state", "withdrawn", "--json")[0]["uid"] == uid

    patient = study[8].PatientID
    command("patients", "export", patient, "--out", tmp_path / "export")
    (exported,) = json.loads((tmp_path / "export" / "patient.json").read_text())["studies"]
    copy = dcmread(tmp_path / "export" / exported["images"][0]["file"])
    assert copy.PixelData == study[8].PixelData
    assert exported["versions"][-1]["withdrawal"] == "admin"
    assert "not empty" in command("patients", "export", patient, "--out", tmp_path, status=2)

    command("patients", "erase", patient)
    node.send(study[8])
    assert (node.study(study[8]), node.files(), node.trail(study[8])[-1]) == (None, [], "discarded")
    assert patient not in command("audit")
    command("patients", "lift", patient)
    node.send(study[8])
    assert node.study(study[8])


def test_deleting_asks_first_at_a_terminal(run, simulated, study, tmp_path, monkeypatch):
    simulated.receive(study[8])
    erase = ["patients", "erase", study[8].PatientID, "--config", write_config(tmp_path, 0, 1)]
    monkeypatch.setattr("sys.stdin", io.StringIO("\nyes\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "nothing was deleted" in run(erase, 2)
    assert "Erased 1 studies" in run(erase)


def test_demo_pushes_to_a_running_node(run, start, tmp_path):
    node = start()
    demo = ["demo", "--out", tmp_path / "demo", "--to", f"{LOOPBACK}:{node.port}"]
    assert "made-up patient Demo" in run(demo)
    assert len(node.settled()) == 6
    assert "--to takes" in run([*demo[:-1], "nowhere"], 2)


def test_health_and_json_logs(run, study, tmp_path):
    port, console = free_port(), {"port": free_port(), "password": "long enough"}
    config = write_config(
        tmp_path, port, free_port(), 0, node={"log_format": "json"}, console=console
    )
    health = ["health", "--config", str(config)]
    assert "does not answer" in run(health, 1)
    with serve(config, port):
        storescu(port, write_study(study[8:9], tmp_path / "study"))
        wait_for(lambda: "retried" in (tmp_path / "node.log").read_text())
        wait_for(lambda: main(health) == 0)
    log = (tmp_path / "node.log").read_text()
    assert {json.loads(line)["level"] for line in log.splitlines()} == {"INFO", "WARNING"}
    assert study[8].PatientID not in log
