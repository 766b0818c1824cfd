"""`cemnode serve`"""

import argparse
import logging
import signal
import threading

from cemnode.analysis.results import NOTICE
from cemnode.config import read_config
from cemnode.node.service import run_node

log = logging.getLogger(__name__)


def run(arguments: argparse.Namespace) -> int:
    logging.getLogger("cemnode").setLevel(logging.INFO)
    config, stop = read_config(arguments.config), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    log.info(NOTICE)
    with run_node(config):
        # A signal that lands on another thread is handled only when this one wakes.
        while not stop.wait(0.5):
            pass
        log.info("stopping")
    return 0
