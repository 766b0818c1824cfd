"""The admin's commands."""

import json
import stat
import subprocess
import sys

import pytest

from cemnode.cli.main import main
from cemnode.config import read_config
from cemnode.phantom.study import write_study
from cemnode.reports.kinds import SOP_CLASSES, OutputKind
from tests.support.images import changed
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
