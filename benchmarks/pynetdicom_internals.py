"""What each override in `cemnode.net.internals` gains over pynetdicom's public way.

Run it when pynetdicom is upgraded, and drop an override that no longer gains a tenth. Variants
take turns. Peers are other processes, so the processor time is the node's alone.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import Mock, patch

from pydicom import Dataset, uid
from pynetdicom import _config, evt
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.transport import AssociationSocket

from cemnode.config import Config
from cemnode.config.peers import Destination
from cemnode.net import internals
from cemnode.net.entity import application_entity, tcp_handlers
from cemnode.net.scp import listen
from cemnode.net.scu import DicomSender
from tests.support.peers import LOOPBACK, free_port, orthanc, storescp, storescu

ROUNDS = 7
CAPTURE = uid.SecondaryCaptureImageStorage
CONFIG = Config.model_validate({"node": {"port": 0}, "sources": [{"ae_title": "MODALITY"}]})

# Each of these undoes one override.
NO_BYPASS = (internals.AcceptorMessages, "open_stream", lambda _: None)
NO_SOCKET_SLEEP = (internals.AcceptorSocket, "ready", AssociationSocket.ready)
NO_QUEUE_SLEEP = (internals.AcceptorMessages, "get_msg", DIMSEServiceProvider.get_msg)
NO_BULK = (internals.BulkMessages, "send_msg", DIMSEServiceProvider.send_msg)
NO_QUICK_ACK = (internals.RequestorSocket, "recv", internals.BoundedSocket.recv)
SEND_CHUNKED = (_config, "STORE_SEND_CHUNKED_DATASET", True)

IDLE_SENDERS = f"""
import sys, pynetdicom
sender = pynetdicom.AE("MODALITY")
sender.add_requested_context("{CAPTURE}")
held = [sender.associate("{LOOPBACK}", int(sys.argv[1]), ae_title="CEMNODE") for _ in range(8)]
print(flush=True)
sys.stdin.read()
sender.shutdown()
"""


class TemporaryUpload:
    """Writes what `STORE_RECV_CHUNKED_DATASET` does: a temporary file that is not synced."""

    def __init__(self, _peer):
        file = tempfile.TemporaryFile()  # noqa: SIM115
        self.write = file.write
        self.finish = file.flush
        self.discard = file.close


@contextmanager
def patched(*changes):
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(patch.object(*change))
        yield


@contextmanager
def own_listener(*changes):
    with patched(*changes), listen(CONFIG, Mock(begin=TemporaryUpload)) as port:
        yield port


@contextmanager
def public_listener():
    entity = application_entity("CEMNODE")
    entity.add_supported_context(CAPTURE, uid.ExplicitVRLittleEndian)
    handlers = [*tcp_handlers(), (evt.EVT_C_STORE, lambda _: 0)]
    with patched((_config, "STORE_RECV_CHUNKED_DATASET", True)):
        server = entity.start_server((LOOPBACK, 0), block=False, evt_handlers=handlers)
        yield server.server_address[1]
        server.shutdown()


RECEIVERS = {
    "as it is": own_listener,
    "middle PDUs through pynetdicom": partial(own_listener, NO_BYPASS),
    "polling the socket": partial(own_listener, NO_SOCKET_SLEEP),
    "polling the queue": partial(own_listener, NO_QUEUE_SLEEP),
    "public, STORE_RECV_CHUNKED_DATASET": public_listener,
}
SENDERS = {
    "as it is": patched,
    "PDUs one by one": partial(patched, NO_BULK),
    "delayed acknowledgements": partial(patched, NO_QUICK_ACK),
    "public": partial(patched, NO_BULK, NO_QUICK_ACK),
    "public, STORE_SEND_CHUNKED_DATASET": partial(patched, NO_BULK, NO_QUICK_ACK, SEND_CHUNKED),
}


def timed(work, *arguments):
    wall = time.perf_counter()
    processor = time.process_time()
    work(*arguments)
    return time.perf_counter() - wall, time.process_time() - processor


def receive(paths, options, port):
    return timed(lambda: storescu(port, paths, *options).check_returncode())


def hold_idle(port):
    command = [sys.executable, "-c", IDLE_SENDERS, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as senders:
        senders.stdout.readline()
        return timed(time.sleep, 0.5)


def send(paths, port, _variant):
    def work():
        to = Destination(name="pacs", ae_title="PACS", host=LOOPBACK, port=port)
        with DicomSender("CEMNODE", to).connect([CAPTURE]) as store:
            for path in paths:
                store(path, CAPTURE)

    return timed(work)


def compare(title, variants, measure):
    times = {name: [] for name in variants}
    for _ in range(ROUNDS):
        for name, variant in variants.items():
            with variant() as port:
                times[name].append(measure(port))
    print(f"{title}: median wall and processor time")
    for name, pairs in times.items():
        wall, processor = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
        print(f"  {name:36} {wall:6.0f} ms {processor:6.0f} ms", flush=True)


def capture(folder, size):
    dataset = Dataset()
    dataset.SOPClassUID = CAPTURE
    dataset.SOPInstanceUID = uid.generate_uid()
    dataset.StudyInstanceUID = "1.2"
    dataset.SeriesInstanceUID = "1.2.3"
    dataset.add_new("PixelData", "OB", bytes(size))
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.save_as(folder / f"{size}.dcm", enforce_file_format=True)
    return folder / f"{size}.dcm"


def main(folder):
    _config.LOG_HANDLER_LEVEL = "none"  # as `serve` has it
    images = [capture(folder, 14_000_000)] * 4
    small = capture(folder, 20_000)
    result = [small] + [capture(folder, 3_000_000)] * 5
    compare("Receive 4 x 14 MB", RECEIVERS, partial(receive, images, []))
    short_pdus = ["--max-send-pdu", 16384]
    compare("The same in PDUs of 16 kB", RECEIVERS, partial(receive, images, short_pdus))
    compare("Receive 30 x 20 kB", RECEIVERS, partial(receive, [small] * 30, []))
    compare("Hold 8 idle associations", RECEIVERS, hold_idle)
    with storescp(folder / "pacs", port := free_port(), "--ignore"):
        compare("Send 15 MB to storescp", SENDERS, partial(send, result, port))
    with orthanc(folder, port := free_port(), 1):
        compare("Send 15 MB to Orthanc", SENDERS, partial(send, result, port))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
