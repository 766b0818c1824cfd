"""`cemnode serve`"""

import argparse
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from cemnode.analysis.results import NOTICE
from cemnode.config import Config, read_config
from cemnode.imports import importing
from cemnode.logs import configure_logging
from cemnode.pipeline.workers import Workers

if TYPE_CHECKING:
    from cemnode.service.node import Node

log = logging.getLogger(__name__)


def run(arguments: argparse.Namespace) -> int:
    """Serve until SIGTERM or Ctrl-C."""
    logging.getLogger("cemnode").setLevel(logging.INFO)
    config = read_config(arguments.config)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    configure_logging(config.node.log_format)
    log.info(NOTICE)
    with running(config):
        # A signal that lands on another thread is handled only when this one wakes.
        while not stop.wait(0.5):
            pass
        log.info("stopping")
    return 0


@contextmanager
def running(config: Config) -> Iterator[tuple["Node", str]]:
    """The node, and its console's URL if it has one."""
    with ExitStack() as stack:
        workers = stack.enter_context(closing(Workers(config.limits.workers)))
        with importing():  # only now, so that the workers do theirs meanwhile
            import pynetdicom

            from cemnode.service.node import run_node
        pynetdicom._config.LOG_HANDLER_LEVEL = "none"  # it formats every PDU, even for no reader
        node = stack.enter_context(run_node(config, workers))
        url = ""
        if config.console:
            from cemnode.console.server import run_console

            console = run_console(config, node.data, node.pipeline, node.metrics.registry)
            url = stack.enter_context(console)
        yield node, url
