"""`cemnode serve`"""

import argparse
import gc
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pynetdicom

from cemnode.analysis.results import NOTICE
from cemnode.config import Config, read_config
from cemnode.logs import configure_logging
from cemnode.node.service import Node, run_node

log = logging.getLogger(__name__)


def run(arguments: argparse.Namespace) -> int:
    logging.getLogger("cemnode").setLevel(logging.INFO)
    config, stop = read_config(arguments.config), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    configure_logging(config.node.log_format)
    log.info(NOTICE)
    with running(config):
        gc.freeze()  # pynetdicom collects often, and what exists now stays
        # A signal that lands on another thread is handled only when this one wakes.
        while not stop.wait(0.5):
            pass
        log.info("stopping")
    return 0


@contextmanager
def running(config: Config) -> Iterator[tuple[Node, str]]:
    """The node, and its console's URL if it has one."""
    pynetdicom._config.LOG_HANDLER_LEVEL = "none"  # it formats every PDU, even for no reader
    with ExitStack() as stack:
        node, url = stack.enter_context(run_node(config)), ""
        if config.console:
            from cemnode.console.server import run_console

            console = run_console(config, node.data, node.models, node.metrics.registry)
            url = stack.enter_context(console)
        yield node, url
