"""`cemnode demo`: a node, a stand-in PACS and a simulated study, all on loopback."""

import argparse
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from io import BytesIO
from pathlib import Path

from pydantic import ValidationError
from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian
from pynetdicom import evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from cemnode.analysis.results import NOTICE, Status, StudyResult
from cemnode.cli.analyze import summary
from cemnode.cli.evaluation.demo import simulated_evaluation
from cemnode.cli.serve import running
from cemnode.config import LOOPBACK, Config
from cemnode.config.peers import Destination, Source
from cemnode.errors import CemnodeError
from cemnode.net.entity import application_entity, tcp_handlers
from cemnode.net.scu import DicomSender
from cemnode.phantom.study import DEMO, simulate_study, write_study
from cemnode.pipeline.result_folder import ForeignFile, ResultFolder, is_made_by_cemnode
from cemnode.reports.kinds import SOP_CLASSES, OutputKind
from cemnode.reports.outputs import Output, encode_outputs
from cemnode.service.node import Node
from cemnode.settings_file import describe

PATIENCE_SECONDS = 120


def run(arguments: argparse.Namespace) -> int:
    """Returns 1 unless the study was analysed whole."""
    if arguments.evaluation is not None:
        with simulated_evaluation(arguments.evaluation, arguments.out / "figures"):
            _stay(arguments.stay)
        return 0
    print(
        f"{NOTICE}\nSimulating a four-view study with a cancer in the left breast ...", flush=True
    )
    if arguments.to:
        return _push_to_running_node(arguments)
    images = simulate_study(DEMO)
    password = secrets.token_urlsafe(9)
    received: list[Dataset] = []
    with tempfile.TemporaryDirectory() as data, _stand_in_pacs(received) as port:
        settings = {
            "node": {"port": 0, "data_dir": data},
            "sources": [{"ae_title": "MODALITY"}],
            "destinations": [{"name": "pacs", "ae_title": "PACS", "host": LOOPBACK, "port": port}],
            "console": {"port": 0, "password": password},
        }
        with running(Config.model_validate(settings)) as (node, console):
            to = Destination(name="node", ae_title="CEMNODE", host=LOOPBACK, port=node.port)
            _push(images, arguments.out, "MODALITY", to)
            result = _await_delivery(node, images[0].StudyInstanceUID)
            _keep(result, received, arguments.out / "results")
            print(f"The console is at {console}, for admin with the password {password}.")
            _stay(arguments.stay)
    return int(result.status is not Status.COMPLETE)


def _stay(is_wanted: bool) -> None:
    """Wait for Ctrl-C or SIGTERM, or say how to."""
    if is_wanted:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its data is deleted
    print("Ctrl-C ends it." if is_wanted else "It ends now; --stay keeps it up.", flush=True)
    with suppress(KeyboardInterrupt):
        while is_wanted and not threading.Event().wait(0.5):
            pass


def _push_to_running_node(arguments: argparse.Namespace) -> int:
    title, _, address = arguments.to.rpartition("@")
    host, _, port = address.rpartition(":")
    try:
        to = Destination(name="node", ae_title=title or "CEMNODE", host=host.strip("[]"), port=port)
        calling = Source(ae_title=arguments.calling).ae_title
    except ValidationError as error:
        raise CemnodeError(f"--to takes [TITLE@]HOST:PORT; {describe(error)}") from error
    # A new patient each time, as the node would take the same one for a resend.
    images = simulate_study(replace(DEMO, name=f"Demo{datetime.now():%y%m%d%H%M%S}"))
    _push(images, arguments.out, calling, to)
    print(f"It has the study {images[0].StudyInstanceUID}; cemnode studies show tells the rest.")
    print(f"Its destinations will get results for the made-up patient {images[0].PatientID}.")
    return 0


def _push(images: Sequence[Dataset], folder: Path, calling: str, to: Destination) -> None:
    for path in folder.glob("study/[0-9][0-9].dcm"):
        if path.is_symlink() or not is_made_by_cemnode(path):
            raise ForeignFile(path)
    paths = write_study(images, folder / "study")
    print(f"Sending {len(paths)} images to {to.address} ...", flush=True)
    with DicomSender(calling, to).connect({image.SOPClassUID for image in images}) as send:
        for path, image in zip(paths, images, strict=True):
            send(path, image.SOPClassUID)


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


def _await_delivery(node: Node, study_uid: str) -> StudyResult:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        study = node.data.studies.find(study_uid)
        result = node.data.studies.result(study) if study else None
        if result and not node.data.outbox.has_pending(study_uid):
            return result
        time.sleep(0.05)
    raise CemnodeError(f"no result came back within {PATIENCE_SECONDS} s")


def _keep(result: StudyResult, received: Sequence[Dataset], folder: Path) -> None:
    outputs: list[Output] = []
    for kind in OutputKind:
        outputs += encode_outputs(kind, [d for d in received if d.SOPClassUID == SOP_CLASSES[kind]])
    ResultFolder(folder).write(result, outputs)
    print(summary(result))
    print(
        f"The PACS received {len(outputs)} objects. They are in {folder}; start with heatmap-1.png."
    )
