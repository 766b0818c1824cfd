import re
from pathlib import Path

import pytest

from cemnode.config import read_config
from cemnode.errors import ConfigError

DESTINATION = '[[destinations]]\nname = "a"\nae_title = "A"\nhost = "127.0.0.1"\nport = 1\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "node.toml").write_text(text, encoding)
    return read_config(tmp_path / "node.toml")


def test_the_example_is_valid():
    config = read_config(Path(__file__).parents[2] / "conf" / "cemnode.toml")
    assert config.destinations[0].outputs == ("sr", "heatmap")


def test_defaults_are_loopback_and_a_folder_beside_the_file(tmp_path):
    node = read(tmp_path, "").node
    assert (node.host, node.data_dir) == ("127.0.0.1", tmp_path / "data")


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
        ("[node", "not valid TOML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        read(tmp_path, text)
