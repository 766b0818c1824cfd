"""Run a command where there is no network but loopback, and trace what it reaches for."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ISOLATED = ["unshare", "--net", "--map-root-user"]


def tracing(file):
    """The prefix of a command."""
    calls = ["-e", "trace=connect,sendto,sendmsg,sendmmsg,openat", "-e", "signal=none", "-s", "0"]
    return ["strace", "-D", "-f", "--seccomp-bpf", "-qq", "-o", file, *calls]


def run_isolated(*command):
    if subprocess.run([*ISOLATED, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this system allows no network namespace")
    # Libraries keep quiet when they see these.
    quieting = "^CI$|TELEMETRY|GITHUB|PYTEST|^YOLO|^HF_"
    environment = {key: value for key, value in os.environ.items() if not re.search(quieting, key)}
    root = Path(__file__).parents[2]
    subprocess.run([*ISOLATED, *map(str, command)], check=True, env=environment, cwd=root)
