"""`cemnode serve`"""

import argparse
import gc
import logging
import signal
import threading

import pynetdicom

from cemnode.analysis.results import NOTICE
from cemnode.config import read_config
from cemnode.logs import configure_logging
from cemnode.node.service import run_node

log = logging.getLogger(__name__)


def run(arguments: argparse.Namespace) -> int:
    logging.getLogger("cemnode").setLevel(logging.INFO)
    config, stop = read_config(arguments.config), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    configure_logging(config.node.log_format)
    pynetdicom._config.LOG_HANDLER_LEVEL = "none"  # it formats every PDU, even for no reader
    log.info(NOTICE)
    with run_node(config):
        gc.freeze()  # pynetdicom collects often, and what exists now stays
        # A signal that lands on another thread is handled only when this one wakes.
        while not stop.wait(0.5):
            pass
        log.info("stopping")
    return 0
