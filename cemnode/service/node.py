"""Assemble the running node."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

from cemnode.analysis.models import Models
from cemnode.config import Config
from cemnode.config.evaluation import EvaluationSettings
from cemnode.errors import ConfigError
from cemnode.net.destinations import sender_for
from cemnode.net.scp import listen
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline, start_pipeline
from cemnode.pipeline.workers import Workers
from cemnode.service.courier import Courier
from cemnode.service.dispatcher import Dispatcher
from cemnode.service.evaluation.keeper import Keeper
from cemnode.service.housekeeping import Housekeeping
from cemnode.service.intake import Intake
from cemnode.service.loop import Loop
from cemnode.service.metrics import Metrics
from cemnode.service.presence import InFlight, Presence
from cemnode.service.processor import Processor
from cemnode.service.scheduler import Scheduler
from cemnode.service.stored_files import StoredFiles
from cemnode.store.data_folder import Store, open_store

MAX_CONSIDERED = 500  # waiting studies, longest quiet first
STALE_SECONDS = 86_400

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Node:
    """The parts of a running node that a console or a test looks at."""

    port: int
    data: Store
    pipeline: Pipeline
    metrics: Metrics


@contextmanager
def run_node(config: Config, workers: Workers) -> Iterator[Node]:
    """Listen and work until the context ends. What is unfinished then resumes at the next start."""
    if not config.sources:
        raise ConfigError("nobody may send to this node: list each sender under [[sources]]")
    settings = config.node
    metrics = Metrics()
    with ExitStack() as stack:
        data = stack.enter_context(open_store(settings, serving=True))
        models = Models.read(config.models.detector, config.models.bpe)
        pipeline = start_pipeline(config, workers, models)
        resume(config, data)
        presence = Presence(data.leases)
        couriers = list(_couriers(config, data, metrics))
        housekeeping = Loop("housekeeping", Housekeeping(config, data).step)
        loops = [Loop("presence", presence.step), *couriers, housekeeping]
        for loop in loops:
            stack.enter_context(loop)

        def wake_couriers() -> None:
            for courier in couriers:
                courier.wake()

        # Spooled files never change, so a header is parsed once, on arrival.
        read = lru_cache(maxsize=2048)(partial(ImageFile.read, rules=config.rules))
        files = StoredFiles(data, pipeline, read)
        processor = Processor(config, data, pipeline, files, metrics, wake_couriers)
        dispatcher = Dispatcher(processor, room=workers.count + 1)
        stack.callback(dispatcher.close)
        scheduler = Scheduler(
            settings.quiet_seconds,
            partial(data.studies.waiting, MAX_CONSIDERED),
            presence.everywhere,
            processor.may_be_ready,
            dispatcher.start,
        )
        scheduling = Loop("scheduling", scheduler.step)
        dispatcher.on_free = scheduling.wake
        stack.enter_context(scheduling)
        if config.evaluation:

            def is_busy() -> bool:
                return dispatcher.is_busy or presence.transfers.now() != InFlight()

            data.backlog.register(processor.drafter.kept_models)
            keeping = _keeping(config, config.evaluation, data, is_busy)
            loops.append(stack.enter_context(keeping))

        intake = Intake(config.limits, data, presence, pipeline, metrics, files, scheduling.wake)
        port = stack.enter_context(listen(config, intake))
        for loop in (*loops, scheduling):  # together, so that their waits for a database overlap
            stack.callback(loop.stop)
        stack.callback(dispatcher.interrupt)  # first, as an association may be waiting on a worker
        log.info("%s is listening on %s:%d", settings.ae_title, settings.host, port)
        yield Node(port, data, pipeline, metrics)


def resume(config: Config, data: Store) -> None:
    """Take up what the last run left, unless it is so old that it may come from a backup."""
    if count := data.studies.hold_stale(STALE_SECONDS + config.node.quiet_seconds):
        log.warning("%d studies waited for over a day, and are held for an admin", count)
    data.outbox.retry_now()
    for name in data.outbox.abandoned(config):
        log.warning("results are waiting for %r, which is no longer a destination", name)
    if not config.evaluation and (count := data.exams.count()):
        log.warning("%d exams are still kept, and without [evaluation] none expires", count)


@contextmanager
def _keeping(
    config: Config, settings: EvaluationSettings, data: Store, is_busy: Callable[[], bool]
) -> Iterator[Loop]:
    with closing(Workers(1)) as workers:
        keeper = Keeper(config, settings, data, workers, is_busy)
        with Loop("evaluation", keeper.step, workers.close) as loop:
            yield loop


def _couriers(config: Config, data: Store, metrics: Metrics) -> Iterator[Loop]:
    for to in config.destinations:
        sender = sender_for(config.node.ae_title, to)
        courier = Courier(to, sender, config.node.retry_seconds, data, metrics)
        yield Loop(f"delivery to {to.name}", courier.step, courier.interrupt)
