"""The node's store and service logic, stepped by hand, between simulated peers.

Only the networks, the worker processes and the wire are stand-ins. Nothing runs by itself.
"""

import re
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from types import SimpleNamespace

from pydicom import dcmread

from cemnode.analysis.models import Models
from cemnode.analysis.results import Bpe, Finding
from cemnode.analysis.view import ImageAnalysis
from cemnode.config import Config
from cemnode.errors import ConnectionLost, Unreachable
from cemnode.imaging.frame import Frame, Orientation
from cemnode.imaging.nipple import Nipple
from cemnode.net.inbox import Peer
from cemnode.pipeline import tasks
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline
from cemnode.pipeline.worker_main import outcome
from cemnode.service.courier import Courier
from cemnode.service.evaluation.keeper import Keeper
from cemnode.service.intake import Intake
from cemnode.service.metrics import Metrics
from cemnode.service.node import resume
from cemnode.service.presence import Presence
from cemnode.service.processor import Processor
from cemnode.service.scheduler import Scheduler
from cemnode.service.stored_files import StoredFiles
from cemnode.store.data_folder import open_store


class ReadingModels(Models):
    """The score of an image is its brightest stored value, in thousandths."""

    def analyse(self, header, recombined, low_energy):
        score = min(int(recombined.stored.max()), 999) / 1000
        finding = Finding(box=(0, 0, 2, 2), score=score, view_score=score, reported=score > 0.5)
        maps = SimpleNamespace(frame=Frame(0, 0, *recombined.stored.shape[::-1], Orientation()))
        unseen = Nipple(1, 0.5, certainty=0, tilt=0)
        return ImageAnalysis(Bpe.from_probabilities([1, 0, 0, 0]), (finding,), unseen, maps)


class InLine(tasks.WorkerState):
    """Stands in for the worker processes."""

    def read(self, path):
        return tasks.read_raster(path)

    def submit(self, task, *arguments):
        future = Future()
        succeeded, answer = outcome(partial(task, self, *arguments))
        (future.set_result if succeeded else future.set_exception)(answer)
        return future


class Background:
    """Stands in for the worker that makes crops and runs shadows."""

    def start(self, state):
        self._state = SimpleNamespace(read=tasks.read_raster, shadows=state.shadows)

    def submit(self, task, *arguments):
        return InLine.submit(self._state, task, *arguments)


def real_pipeline():
    """The released models, run in this process."""
    models = Models.read()
    return Pipeline(models, InLine(0, models), 15)


def simulated_pipeline():
    released = Models.read()
    models = ReadingModels(released.detector, released.classifier)
    return Pipeline(models, InLine(0, models), 15)


@dataclass(frozen=True)
class Received:
    """What a reader would make of one object in the PACS."""

    uid: str
    version: int
    is_withdrawal: bool
    patient_id: str
    accession: str
    text: str
    rejects: frozenset

    @classmethod
    def read(cls, path):
        dataset = dcmread(path)
        listed = dataset.ContentSequence[1:] if dataset.Modality == "KO" else []
        return cls(
            dataset.SOPInstanceUID,
            int(re.search(r"\bv(\d+) ", dataset.SeriesDescription)[1]),
            "WITHDRAWN" in dataset.SeriesDescription,
            dataset.PatientID,
            dataset.AccessionNumber,
            " ".join(each.value for each in dataset.iterall() if each.VR == "UT"),
            frozenset(each.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for each in listed),
        )


class Pacs:
    """A destination, and the sender that reaches it."""

    def __init__(self):
        self.objects = []
        self.is_up = True
        self.loses_answers = False
        self.on_store = lambda received: None

    @property
    def reports(self):
        return [each for each in self.objects if not each.rejects]

    @contextmanager
    def connect(self, sop_classes):
        if not self.is_up:
            raise Unreachable("it is down")
        yield self._store

    def _store(self, path, sop_class):
        self.objects.append(received := Received.read(path))
        self.on_store(received)
        if self.loses_answers:
            raise ConnectionLost("the answer was lost")


class SimulatedNode:
    """It has the destinations `pacs` and `archive`, of which the second takes rejection notes.

    `tables` add to its configuration or replace a part, as `evaluation={}` and `destinations=[]`.
    """

    def __init__(self, folder, pipeline, database=(), **tables):
        self.pipeline = pipeline
        self.destinations = {"pacs": Pacs(), "archive": Pacs()}
        to = {"ae_title": "PACS", "host": "unused.invalid", "port": 1}
        settings = {
            "node": {"data_dir": folder, "quiet_seconds": 600, **dict(database or ())},
            "destinations": [
                to | {"name": "pacs", "outputs": ["sr", "cad_sr"]},
                to | {"name": "archive", "outputs": ["sr"], "rejection_notes": True},
            ],
            "limits": {"free_disk_megabytes": 0},
        }
        self.config = Config(**settings | tables)
        self._running = ExitStack()
        self.restart()

    def restart(self):
        self.close()
        self.data = self._running.enter_context(open_store(self.config.node, serving=True))
        self._files = StoredFiles(self.data, self.pipeline, ImageFile.read)
        self._presence = Presence(self.data.leases)
        self._metrics = Metrics()
        resume(self.config, self.data)

    def close(self):
        self._running.close()

    def receive(self, *datasets):
        parts = self.data, self._presence, self.pipeline, self._metrics, self._files
        intake = Intake(self.config.limits, *parts, wake_scheduler=lambda: None)
        peer = Peer("127.0.0.1", "MODALITY")
        try:
            for dataset in datasets:
                dataset.save_as(content := BytesIO(), enforce_file_format=True)
                upload = intake.begin(peer)
                try:
                    upload.write(content.getvalue())
                    upload.finish()
                finally:
                    upload.discard()
        finally:
            intake.ended(peer)

    def analyse(self, is_quiet=True):
        """One round of the scheduler; with `is_quiet`, after the quiet period."""
        node = self.config.node.model_copy(update={"quiet_seconds": 0 if is_quiet else 600})
        config = self.config.model_copy(update={"node": node})
        parts = self.data, self.pipeline, self._files, self._metrics
        processor = Processor(config, *parts, wake_couriers=lambda: None)
        Scheduler(
            node.quiet_seconds,
            partial(self.data.studies.waiting, 500),
            self._presence.everywhere,
            processor.may_be_ready,
            lambda study: processor.process(study) or True,
        ).step()

    def deliver(self, patience_seconds=3600):
        """One attempt for each destination."""
        self.data.outbox.retry_now()
        for to in self.config.destinations:
            sender = self.destinations[to.name]
            Courier(to, sender, patience_seconds, self.data, self._metrics).step()

    def keep(self):
        """Make the crops, and run the shadows, of all exams for which those are due."""
        keeper = Keeper(self.config, self.config.evaluation, self.data, Background(), lambda: False)
        while not keeper.step():
            pass

    def settle(self):
        self.analyse()
        self.deliver()
        if self.config.evaluation:
            self.keep()
