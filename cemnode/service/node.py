"""Assemble the running node."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

from cemnode.analysis.models import Models
from cemnode.config import Config
from cemnode.errors import ConfigError
from cemnode.net.destinations import sender_for
from cemnode.net.scp import listen
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import start_pipeline
from cemnode.pipeline.workers import Workers
from cemnode.service.courier import Courier
from cemnode.service.dispatcher import Dispatcher
from cemnode.service.housekeeping import Housekeeping
from cemnode.service.intake import Intake
from cemnode.service.loop import Loop
from cemnode.service.metrics import Metrics
from cemnode.service.presence import Presence
from cemnode.service.processor import Processor
from cemnode.service.scheduler import Scheduler
from cemnode.store.data_folder import Store, open_store

MAX_CONSIDERED = 500  # waiting studies, longest quiet first

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Node:
    port: int
    data: Store
    models: Models
    metrics: Metrics


@contextmanager
def run_node(config: Config, workers: Workers) -> Iterator[Node]:
    """Listen and work until the context ends. What is unfinished then resumes at the next start."""
    if not config.sources:
        raise ConfigError("nobody may send to this node: list each sender under [[sources]]")
    settings, metrics = config.node, Metrics()
    with ExitStack() as stack:
        data = stack.enter_context(open_store(settings, serving=True))
        pipeline = start_pipeline(config, workers)
        presence = Presence(data.leases)
        stack.enter_context(Loop("presence", presence.step))
        couriers = [stack.enter_context(loop) for loop in _couriers(config, data, metrics)]
        stack.enter_context(Loop("housekeeping", Housekeeping(config, data).step))

        def wake_couriers() -> None:
            for courier in couriers:
                courier.wake()

        # Spooled files never change, so a header is parsed once, on arrival.
        read = lru_cache(maxsize=2048)(partial(ImageFile.read, rules=config.rules))
        processor = Processor(config, data, pipeline, metrics, read, wake_couriers)
        dispatcher = Dispatcher(processor, room=workers.count + 1)
        stack.callback(dispatcher.close)
        scheduler = Scheduler(
            settings.quiet_seconds,
            partial(data.studies.waiting, MAX_CONSIDERED),
            presence.everywhere,
            processor.is_complete,
            dispatcher.start,
        )
        scheduling = Loop("scheduling", scheduler.step)
        dispatcher.on_free = scheduling.wake
        stack.enter_context(scheduling)

        intake = Intake(config.limits, data, presence, pipeline, metrics, read, scheduling.wake)
        port = stack.enter_context(listen(config, intake))
        stack.callback(dispatcher.interrupt)  # first, as an association may be waiting on a worker
        log.info("%s is listening on %s:%d", settings.ae_title, settings.host, port)
        yield Node(port, data, pipeline.models, metrics)


def _couriers(config: Config, data: Store, metrics: Metrics) -> Iterator[Loop]:
    data.outbox.retry_now()
    for name in data.outbox.abandoned(config):
        log.warning("results are waiting for %r, which is no longer a destination", name)
    for to in config.destinations:
        sender = sender_for(config.node.ae_title, to)
        courier = Courier(to.name, sender, config.node.retry_seconds, data, metrics)
        yield Loop(f"delivery to {to.name}", courier.step, courier.interrupt)
