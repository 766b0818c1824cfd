"""What one process counts and times, for Prometheus. No label holds a sender's value."""

from contextlib import AbstractContextManager
from enum import StrEnum

from prometheus_client import CollectorRegistry, Counter, Histogram

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)


class Stage(StrEnum):
    """The values of the label `stage`."""

    STORE = "store"
    ANALYSE = "analyse"
    BUILD = "build"
    DELIVER = "deliver"


class Failure(StrEnum):
    """The values of the label `kind`."""

    ASSOCIATION_REFUSED = "association refused"
    OBJECT_REFUSED = "object refused"
    IMAGE_HELD = "image held"
    VIEW_NOT_ASSESSED = "view not assessed"
    ANALYSIS_DELAYED = "analysis delayed"
    OUTPUT_NOT_BUILT = "output not built"
    DELIVERY_ATTEMPT = "delivery attempt"


class Metrics:
    """A registry in which every stage and failure shows from the start."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        stages = Histogram(
            "cemnode_stage_seconds",
            "Time per stage",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        failures = Counter("cemnode_failures", "What went wrong", ["kind"], registry=registry)
        self._stages = {stage: stages.labels(stage) for stage in Stage}
        self._failures = {kind: failures.labels(kind) for kind in Failure}
        self._studies = Counter("cemnode_analyses", "Results", ["status"], registry=registry)

    def timing(self, stage: Stage) -> AbstractContextManager[object]:
        """A context whose duration counts for `stage`."""
        return self._stages[stage].time()

    def failure(self, kind: Failure, count: int = 1) -> None:
        """Count what went wrong."""
        self._failures[kind].inc(count)

    def concluded(self, status: str) -> None:
        """Count an analysis by the status of its result."""
        self._studies.labels(status).inc()
