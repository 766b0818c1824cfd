"""Assemble the running node."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

from cemnode.config import Config
from cemnode.errors import ConfigError
from cemnode.net.receiver import listen
from cemnode.node.courier import Courier
from cemnode.node.files import ImageFile
from cemnode.node.intake import Intake
from cemnode.node.pipeline import open_pipeline
from cemnode.node.processor import Processor
from cemnode.node.scheduler import Scheduler
from cemnode.node.transfers import Transfers
from cemnode.node.worker import Worker
from cemnode.store.data_folder import Store, open_store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Node:
    port: int
    data: Store


@contextmanager
def run_node(config: Config) -> Iterator[Node]:
    """Listen and work until the context ends. What is unfinished then resumes at the next start."""
    if not config.sources:
        raise ConfigError("nobody may send to this node: list each sender under [[sources]]")
    settings = config.node
    with ExitStack() as stack:
        data = stack.enter_context(open_store(settings.data_dir))
        pipeline = stack.enter_context(open_pipeline(config))
        data.outbox.retry_now()
        for name in data.outbox.pending_destinations() - {d.name for d in config.destinations}:
            log.warning("results are waiting for %r, which is no longer a destination", name)

        couriers = [
            stack.enter_context(
                Worker(f"delivery to {to.name}", Courier(settings.ae_title, to, data).step)
            )
            for to in config.destinations
        ]

        def wake_couriers() -> None:
            for courier in couriers:
                courier.wake()

        # Spooled files never change, so a header is parsed once, on arrival.
        read = lru_cache(maxsize=2048)(partial(ImageFile.read, rules=config.rules))
        processor, transfers = Processor(config, data, pipeline, read, wake_couriers), Transfers()
        scheduler = Scheduler(
            data.studies,
            transfers,
            settings.quiet_seconds,
            processor.is_complete,
            processor.process,
        )
        analysis = stack.enter_context(Worker("analysis", scheduler.step))

        senders = [source.ae_title for source in config.sources]
        intake = Intake(data, transfers, pipeline, read, analysis.wake)
        port = stack.enter_context(
            listen(settings.ae_title, settings.host, settings.port, senders, intake)
        )
        log.info("%s is listening on %s:%d", settings.ae_title, settings.host, port)
        yield Node(port, data)
