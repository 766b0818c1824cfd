"""`cemnode demo`: a node, a stand-in PACS and a simulated study, all on loopback."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian
from pynetdicom import evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from cemnode.analysis.results import NOTICE, StudyResult
from cemnode.cli.analyze import summary
from cemnode.config import Config, Destination, NodeSettings, Source
from cemnode.errors import CemnodeError
from cemnode.net.entity import application_entity, tcp_handlers
from cemnode.net.sender import DicomSender
from cemnode.node.batch import write_folder
from cemnode.node.service import Node, run_node
from cemnode.phantom.study import DEMO, simulate_study, write_study
from cemnode.reports.kinds import SOP_CLASSES, OutputKind
from cemnode.reports.outputs import encode_outputs
from cemnode.study.roles import FOR_PRESENTATION, FOR_PROCESSING

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 120


@contextmanager
def _stand_in_pacs(received: list[Dataset]) -> Iterator[int]:
    def store(event: evt.Event) -> int:
        received.append(dcmread(BytesIO(event.encoded_dataset())))
        return 0

    pacs = application_entity("PACS")
    for sop_class in (Verification, *SOP_CLASSES.values()):
        pacs.add_supported_context(sop_class, ExplicitVRLittleEndian)
    handlers = [*tcp_handlers(), (evt.EVT_C_STORE, store)]
    server = pacs.start_server((LOOPBACK, 0), block=False, evt_handlers=handlers)
    assert server
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()


def run(arguments: argparse.Namespace) -> int:
    print(
        f"{NOTICE}\nSimulating a four-view study with a cancer in the left breast ...", flush=True
    )
    images = simulate_study(DEMO)
    paths = write_study(images, arguments.out / "study")
    received: list[Dataset] = []
    with (
        tempfile.TemporaryDirectory() as data,
        _stand_in_pacs(received) as port,
    ):
        config = Config(
            node=NodeSettings(host=LOOPBACK, port=0, data_dir=Path(data)),
            sources=(Source(ae_title="MODALITY"),),
            destinations=(Destination(name="pacs", ae_title="PACS", host=LOOPBACK, port=port),),
        )
        with run_node(config) as node:
            print(f"Sending {len(paths)} images to the node on port {node.port} ...", flush=True)
            classes = [FOR_PRESENTATION, FOR_PROCESSING]
            to = Destination(name="node", ae_title="CEMNODE", host=LOOPBACK, port=node.port)
            with DicomSender("MODALITY", to).connect(classes) as send:
                for path, image in zip(paths, images, strict=True):
                    send(path, image.SOPClassUID)
            result = _await_delivery(node, images[0].StudyInstanceUID)

    reports = [dataset for dataset in received if dataset.Modality == "SR"]
    captures = [dataset for dataset in received if dataset.Modality != "SR"]
    outputs = encode_outputs(OutputKind.SR, reports) + encode_outputs(OutputKind.HEATMAP, captures)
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
        result = node.data.studies.result(study) if study else None
        if result and not node.data.outbox.pending_destinations():
            return result
        time.sleep(0.05)
    raise CemnodeError(f"no result came back within {PATIENCE_SECONDS} s")
