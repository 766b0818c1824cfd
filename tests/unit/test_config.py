import json
import re
from pathlib import Path
from typing import get_args

import pytest

from cemnode.config import Config, read_config, usable_cores
from cemnode.errors import ConfigError
from cemnode.settings_file import Strict

ROOT = Path(__file__).parents[2]
DESTINATION = '[[destinations]]\nname = "a"\nae_title = "A"\nhost = "127.0.0.1"\nport = 1\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "node.toml").write_text(text, encoding)
    return read_config(tmp_path / "node.toml")


def test_the_example_is_valid():
    config = read_config(ROOT / "conf" / "cemnode.toml")
    assert (config.destinations[0].outputs, config.console) == (("sr", "heatmap"), None)


def tables_of(model, name=""):
    """Each table's name and model."""
    yield name, model
    for key, field in model.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Strict):
                yield from tables_of(kind, f"{name}.{key}".lstrip("."))


def test_the_reference_names_every_key_with_its_default_and_no_other():
    page = (ROOT / "docs" / "configuration.md").read_text()
    documented = {
        name: dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", rows, re.MULTILINE))
        for name, rows in re.findall(r"^## `\[+([\w.]+)\]+`\n(.*?)(?=^## |\Z)", page, re.M | re.S)
    }
    tables = dict(list(tables_of(Config))[1:])
    assert documented.keys() == tables.keys()
    for name, model in tables.items():
        fields = {k: f for k, f in model.model_fields.items() if f"{name}.{k}" not in tables}
        assert documented[name].keys() == fields.keys(), name
        for key, field in fields.items():
            if field.is_required():
                assert documented[name][key] == "required", key
            elif field.default and not field.default_factory:
                assert documented[name][key] == f"`{json.dumps(field.default, default=str)}`", key


def test_variables_win_over_the_file_and_secrets_come_from_files(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("from a file\r\n", "utf-8-sig")
    variables = {
        "NODE__PORT": "104",
        "NODE__RETENTION_DAYS": "inf",
        "CONSOLE__PASSWORD_FILE": "secret",
        "DESTINATIONS__A__OUTPUTS": "SR, gsps",
        "DESTINATIONS__WEB__URL": "https://pacs.invalid/",
        "DESTINATIONS__WEB__TOKEN": "1234",
        "SOURCES__MG_1__ADDRESSES": "192.0.2.0/24",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"CEMNODE_{name}", value)
    config = read(tmp_path, DESTINATION + '[console]\npassword = "overridden"')
    assert (config.node.port, config.node.retention_days) == (104, float("inf"))
    assert config.console.password.get_secret_value() == "from a file"
    assert config.destinations[0].outputs == ("sr", "gsps")
    assert config.destinations[1].headers == {"Authorization": "Bearer 1234"}
    assert (config.sources[0].ae_title, len(config.sources[0].addresses)) == ("MG_1", 1)
    assert "from a file" not in repr(config)

    monkeypatch.setenv("CEMNODE_NODE__PROT", "1")
    with pytest.raises(ConfigError, match=r"CEMNODE_NODE__PROT.*node\.prot: unknown key"):
        read(tmp_path, DESTINATION)


def test_defaults_are_loopback_and_a_folder_beside_the_file(tmp_path):
    node = read(tmp_path, "").node
    assert (node.host, node.data_dir) == ("127.0.0.1", tmp_path / "data")


def test_a_viewer_link_quotes_what_a_sender_chose():
    url = "https://pacs.example/view?study={study_uid}&id={patient_id}"
    link = Config(evaluation={"viewer_url": url}).evaluation.viewer_link("1.2", "", "a&b={c}/")
    assert link == "https://pacs.example/view?study=1.2&id=a%26b%3D%7Bc%7D%2F"
    for wrong in ("JavaScript:go({study_uid})", "https://pacs.example/{name}", "/{study_uid}"):
        with pytest.raises(ValueError, match="viewer_url"):
            Config(evaluation={"viewer_url": wrong})


def test_a_file_saved_on_windows(tmp_path):
    assert read(tmp_path, "[node]\r\nport = 104\r\n", "utf-8-sig").node.port == 104


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[node]\nprot = 1", "node.prot: unknown key"),
        ("[nodes]", "nodes: unknown key"),
        (DESTINATION + "ouputs = []", "destinations[1].ouputs: unknown key"),
        (DESTINATION + 'outputs = ["pdf"]', "destinations[1].outputs[1]"),
        (DESTINATION * 2, "same name"),
        ("[node]\nport = 70000", "node.port"),
        ("[node]\nport = true", "node.port"),
        ('[node]\nae_title = "SEVENTEEN_LETTERS"', "1 to 16"),
        ('[[rules]]\nrole = "REC"\nmatch = { Imagetype = "X" }', "Imagetype is not the keyword"),
        ("[console]", "console.password: Field required"),
        ('[console]\npassword_file = "absent"', "cannot read"),
        ("[node]\nretention_days = nan", "node.retention_days"),
        ('[node]\ndatabase_url = "mysql://x"', "must start with postgresql://"),
        ('[[destinations]]\nname = "a"\nhost = "h"', "give ae_title and port"),
        ('[[destinations]]\nname = "a"\nurl = "http://me:pw@h"', "no credentials"),
        (DESTINATION + 'url = "http://h"', "not both"),
        ('[[sources]]\nae_title = "A"\naddresses = ["pacs"]', "sources[1].addresses[1]"),
        ('[node]\nhost = "a..b"', "node.host: not a host name"),
        ('[console]\nport = 11112\npassword = "12345678"', "the node has the same port"),
        ("[node", "not valid TOML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "150000 100000"}, 2),
        ({"slice/cpu.max": "300000 100000", "slice/unit/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    for name, text in (files | {"own": "0::/slice/unit\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("cemnode.config.CGROUPS", tmp_path)
    monkeypatch.setattr("cemnode.config.OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    assert usable_cores() == cores
