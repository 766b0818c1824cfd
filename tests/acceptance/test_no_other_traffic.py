"""In a network with nothing but loopback, trace every address that a node reaches for."""

import re
import subprocess
import sys
from pathlib import Path

from cemnode.phantom.study import write_study
from tests.support.isolation import run_isolated, tracing
from tests.support.peers import serve, storescp, storescu, wait_for, write_config

NODE_PORT, PACS_PORT = 11112, 11113


def round_trip(folder):
    """Runs inside the namespace."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    outputs = {"outputs": ["sr", "heatmap", "cad_sr", "gsps"]}
    config = write_config(folder, NODE_PORT, PACS_PORT, destinations=outputs)
    with storescp(folder / "pacs", PACS_PORT), serve(config, NODE_PORT, tracing(folder / "trace")):
        assert storescu(NODE_PORT, sorted(folder.glob("study/*"))).returncode == 0
        wait_for(lambda: "sent 11 objects" in (folder / "node.log").read_text())


def test_the_node_contacts_only_its_destination(study, tmp_path):
    write_study(study, tmp_path / "study")
    run_isolated(sys.executable, "-m", __name__, tmp_path)
    trace = (tmp_path / "trace").read_text()
    assert "onnxruntime" in trace  # so workers are traced too
    addresses = set(re.findall(r"\{sa_family=(.*?)\}", trace))
    assert addresses == {f'AF_INET, sin_port=htons({PACS_PORT}), sin_addr=inet_addr("127.0.0.1")'}
    assert not re.findall(r'"/etc/(?:hosts|resolv\.conf)"', trace)


if __name__ == "__main__":
    round_trip(Path(sys.argv[1]))
