"""What one process counts and times, for Prometheus. No label holds a sender's value."""

from contextlib import AbstractContextManager

from prometheus_client import CollectorRegistry, Counter, Histogram

STAGES = ("store", "analyse", "build", "deliver")
FAILURES = (
    "association refused",
    "object refused",
    "image held",
    "view not assessed",
    "analysis delayed",
    "delivery attempt",
)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)


class Metrics:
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
        self._stages = {stage: stages.labels(stage) for stage in STAGES}
        self._failures = {kind: failures.labels(kind) for kind in FAILURES}
        self._studies = Counter("cemnode_analyses", "Results", ["status"], registry=registry)

    def timing(self, stage: str) -> AbstractContextManager[object]:
        return self._stages[stage].time()

    def failure(self, kind: str, count: int = 1) -> None:
        self._failures[kind].inc(count)

    def concluded(self, status: str) -> None:
        self._studies.labels(status).inc()
