"""Run shadow bundles over kept crops. Their results are stored, and never sent."""

from collections.abc import Mapping
from dataclasses import dataclass

from cemnode.analysis.models import Models
from cemnode.pipeline import crops
from cemnode.pipeline.workers import Workers
from cemnode.store.evaluation.backlog import Backlog, ModelPair
from cemnode.store.evaluation.exams import OpenExam

DECODE_SECONDS = 600  # in a worker that any other process may keep waiting


def background_state(shadows: Mapping[str, Models]) -> crops.BackgroundState:
    """What to start workers with that make crops and run these shadows."""
    return crops.BackgroundState(DECODE_SECONDS, shadows)


@dataclass(frozen=True)
class Shadows:
    """`workers` were started with the `background_state` of the shadows that `models` names."""

    backlog: Backlog
    workers: Workers
    models: Mapping[str, ModelPair]

    def run(self, name: str, exam: OpenExam) -> None:
        """Run one shadow on one exam, and store the result. Raises `CemnodeError`."""
        if exam.result and exam.views:
            job = self.workers.submit(crops.shadow, name, exam.result, exam.views, exam.crops)
            self.backlog.store_shadow(name, self.models[name], exam.views, job.result())
