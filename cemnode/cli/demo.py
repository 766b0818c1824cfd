"""`cemnode demo`: a node, a stand-in PACS and a simulated study, all on loopback."""

import argparse
import tempfile
import time
from collections.abc import Hashable
from io import BytesIO
from pathlib import Path

from pydicom import Dataset, dcmread

from cemnode.analysis.results import NOTICE, StudyResult
from cemnode.cli.analyze import summary
from cemnode.config import Config, Destination, NodeSettings, Source
from cemnode.errors import CemnodeError
from cemnode.net.receiver import Incoming, listen
from cemnode.net.sender import connect
from cemnode.node.batch import write_folder
from cemnode.node.service import Node, run_node
from cemnode.phantom.study import DEMO, simulate_study, write_study
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import name_outputs
from cemnode.study.roles import FOR_PRESENTATION, FOR_PROCESSING

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 120


class StandInPacs:
    def __init__(self) -> None:
        self.received: list[Dataset] = []

    def store(self, incoming: Incoming) -> None:
        self.received.append(dcmread(BytesIO(incoming.file_header + incoming.dataset)))

    def data_flowed(self, association: Hashable) -> None: ...

    def association_ended(self, association: Hashable) -> None: ...


def run(arguments: argparse.Namespace) -> int:
    print(
        f"{NOTICE}\nSimulating a four-view study with a cancer in the left breast ...", flush=True
    )
    images = simulate_study(DEMO)
    paths = write_study(images, arguments.out / "study")
    pacs = StandInPacs()
    with (
        tempfile.TemporaryDirectory() as data,
        listen("PACS", LOOPBACK, 0, ["CEMNODE"], pacs) as port,
    ):
        config = Config(
            node=NodeSettings(host=LOOPBACK, port=0, data_dir=Path(data)),
            sources=(Source(ae_title="MODALITY"),),
            destinations=(Destination(name="pacs", ae_title="PACS", host=LOOPBACK, port=port),),
        )
        with run_node(config) as node:
            print(f"Sending {len(paths)} images to the node on port {node.port} ...", flush=True)
            classes = [FOR_PRESENTATION, FOR_PROCESSING]
            with connect("MODALITY", "CEMNODE", LOOPBACK, node.port, classes) as send:
                for path, image in zip(paths, images, strict=True):
                    send(path, image.SOPClassUID)
            result = _await_delivery(node, images[0].StudyInstanceUID)

    reports = [dataset for dataset in pacs.received if dataset.Modality == "SR"]
    captures = [dataset for dataset in pacs.received if dataset.Modality != "SR"]
    outputs = name_outputs(OutputKind.SR, reports) + name_outputs(OutputKind.HEATMAP, captures)
    folder = arguments.out / "results"
    write_folder(folder, result, outputs)
    print(summary(result))
    print(
        f"The PACS received {len(outputs)} objects. They are in {folder}; start with heatmap-1.png."
    )
    return int(result.status != "complete")


def _await_delivery(node: Node, study_uid: str) -> StudyResult:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        study = node.data.studies.find(study_uid)
        if study and study.result and not node.data.outbox.pending_destinations():
            return StudyResult.model_validate_json(study.result)
        time.sleep(0.05)
    raise CemnodeError(f"no result came back within {PATIENCE_SECONDS} s")
