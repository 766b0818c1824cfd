"""`cemnode health`, for container and service managers."""

import argparse
import socket
from contextlib import closing
from http.client import HTTPConnection

from cemnode.config import reachable, read_config

SECONDS = 5


def run(arguments: argparse.Namespace) -> int:
    """Returns 0 if the node is ready, or is listening where it has no console to ask."""
    config = read_config(arguments.config)
    try:
        socket.create_connection((reachable(config.node.host), config.node.port), SECONDS).close()
        answer = "listening"
        if console := config.console:
            with closing(HTTPConnection(reachable(console.host), console.port, SECONDS)) as link:
                link.request("GET", "/ready")
                answer = link.getresponse().read(200).decode(errors="replace").strip()
    except OSError as error:
        answer = f"the node does not answer: {error.strerror or error}"
    print(answer)
    return int(answer not in ("ready", "listening"))
