"""Stand-ins for a site's modality and readers, for the demo and for rehearsals."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset

from cemnode.analysis.boxes import iou
from cemnode.config import LOOPBACK
from cemnode.config.peers import Destination
from cemnode.errors import CemnodeError
from cemnode.evaluation.exams import Grade, Region
from cemnode.net.scu import DicomSender
from cemnode.phantom.study import write_study
from cemnode.store.data_folder import Store

MODALITY = "MODALITY"
FINDING_IOU = 0.1


def send(images: Sequence[Dataset], port: int) -> None:
    """Send one study to the node on this machine's `port`."""
    to = Destination(name="node", ae_title="CEMNODE", host=LOOPBACK, port=port)
    sop_classes = {image.SOPClassUID for image in images}
    with (
        tempfile.TemporaryDirectory() as folder,
        DicomSender(MODALITY, to).connect(sop_classes) as put,
    ):
        for path, image in zip(write_study(images, Path(folder)), images, strict=True):
            put(path, image.SOPClassUID)


def await_kept(data: Store, seconds: float) -> None:
    """Wait until every study is analysed, and has its crops and shadow results."""
    deadline = time.monotonic() + seconds
    while data.studies.waiting(limit=1) or data.backlog.next_crops() or data.backlog.next_shadows():
        if time.monotonic() > deadline:
            raise CemnodeError(f"the node was not done within {seconds:.0f} s")
        time.sleep(0.2)


def review(
    data: Store, study_uid: str, reader: str, grades: Mapping[str, Grade], seen: Sequence[Region]
) -> None:
    """Review as one who has `seen` these lesions: accept the node's on them, and draw the rest."""
    opened = data.exams.open(study_uid)
    assert opened and opened.result
    data.reviews.grade(study_uid, reader, opened.pictures, grades)
    accepted = {}
    missed = list(seen)
    for lesion in opened.result.lesions:
        found = [
            region
            for region in seen
            for view, mark in opened.result.marks_of(lesion)
            if view.label == region.view
            and iou(np.array(mark.box), np.array([region.box]))[0] >= FINDING_IOU
        ]
        accepted[lesion.number] = bool(found)
        missed = [region for region in missed if region not in found]
    data.reviews.finish(study_uid, reader, opened.marks, accepted, missed)
