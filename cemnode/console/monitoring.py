"""Health, readiness and Prometheus metrics."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from cemnode.config import Config
from cemnode.console.guard import OPEN_BLUEPRINT
from cemnode.store.data_folder import Store
from cemnode.store.sql.tables import UNDELIVERED


def monitoring(config: Config, data: Store, registry: CollectorRegistry) -> Blueprint:
    """The pages that need no password."""
    pages = Blueprint(OPEN_BLUEPRINT, __name__)
    registry.register(_Queues(config, data))

    @pages.get("/health")
    def health() -> Response:
        return Response("alive\n", mimetype="text/plain")

    @pages.get("/ready")
    def ready() -> Response:
        problem = why_not_ready(config, data)
        return Response(f"{problem or 'ready'}\n", 503 if problem else 200, mimetype="text/plain")

    @pages.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    return pages


def why_not_ready(config: Config, data: Store) -> str:
    """Why images would be refused now, or an empty string."""
    try:
        data.studies.waiting(limit=1)
        is_low = config.limits.is_low_disk(data.images.spool.free_bytes())
    except SQLAlchemyError:
        return "the database does not answer"
    except OSError:
        return "the data folder cannot be read"
    return "the disk is low, so images are refused" if is_low else ""


@dataclass(frozen=True, eq=False)
class _Queues(Collector):
    """Read from the database, so these are the same in every process of a node."""

    config: Config
    data: Store

    def collect(self) -> Iterator[Gauge]:
        problem = why_not_ready(self.config, self.data)
        yield Gauge("cemnode_ready", "Whether images can be received", not problem)
        try:
            backlog = self.data.catalogue.backlog()
            free = self.data.images.spool.free_bytes()
        except (SQLAlchemyError, OSError):
            return
        waited = time.time() - backlog.waiting_since if backlog.waiting_since else 0
        yield Gauge("cemnode_free_disk_bytes", "Free space in the data folder", free)
        yield Gauge("cemnode_studies_waiting", "Studies not yet analysed", backlog.waiting)
        yield Gauge("cemnode_oldest_waiting_seconds", "The longest of their waits", waited)
        yield Gauge("cemnode_studies_held", "Studies that wait for an admin", backlog.held)
        outbox = Gauge("cemnode_outbox_objects", "Undelivered", labels=["destination", "state"])
        zeros = {(to.name, s.value): 0 for to in self.config.destinations for s in UNDELIVERED}
        for labels, count in (zeros | backlog.deliveries).items():
            outbox.add_metric(labels, count)
        yield outbox
