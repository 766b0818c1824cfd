"""Send a node damaged copies of an image with a plain cancer. None may read as normal.

python -m benchmarks.damaged_files [COUNT [SEED]]
"""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from pydicom import dcmread
from pynetdicom import AE

from benchmarks.traffic import CountingPacs, Studies
from cemnode.config import read_config
from cemnode.net.entity import tcp_handlers
from cemnode.phantom.study import simulate_study, write_study
from cemnode.store.data_folder import open_store
from tests.support.images import SMALL, as_jpeg_2000
from tests.support.peers import LOOPBACK, dcmtk, free_port, serve, wait_for, write_config

PIXEL_TAG = b"\xe0\x7f\x10\x00"
EXTREMES = [b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f", b"\xfe\xff\xdd\xe0", b"\xfe\xff\x00\xe0"]


def encodings(folder):
    image = simulate_study(SMALL)[8]
    (plain,) = write_study([image], folder)
    images = [image, as_jpeg_2000(image)]
    for tool, *options in (["dcmconv", "+ti"], ["dcmcjpeg"], ["dcmcjpls"], ["dcmcrle"]):
        dcmtk(tool, *options, plain, folder / "coded.dcm")
        images.append(dcmread(folder / "coded.dcm"))
    return images


def damage(content, chance):
    """The file meta information stays whole, as it does not travel."""
    start, pixels = 144 + int.from_bytes(content[140:144], "little"), content.index(PIXEL_TAG)
    low, high = chance.choice([(start, pixels), (pixels, pixels + 200), (pixels, len(content))])
    at, length = (
        chance.randrange(low, high),
        int(2 ** chance.uniform(0, (high - low).bit_length() - 2)),
    )
    head, rest = content[:at], content[at:]
    return head + chance.choice(
        [
            b"",
            bytes([rest[0] ^ 1 << chance.randrange(8)]) + rest[1:],
            chance.choice(EXTREMES) + rest[4:],
            chance.randbytes(length) + rest[length:],
            bytes(length) + rest[length:],
            rest[length:],
            rest[:length] + rest,
        ]
    )


def send_damaged(folder, count, seed=0):
    """Returns the outcomes by kind, and the numbers of the files that read as normal."""
    chance, images, port = random.Random(seed), encodings(folder), free_port()
    sources = [Studies(folder / str(n), [image]) for n, image in enumerate(images)]
    sender, outcomes = AE("MODALITY"), Counter()
    for image in images:
        sender.add_requested_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
    with CountingPacs() as pacs, patch("pynetdicom._config.STORE_SEND_CHUNKED_DATASET", True):
        config = write_config(folder, port, pacs.port, 0, destinations={"outputs": ["sr"]})
        with serve(config, port) as node, open_store(read_config(config).node) as data:
            link = sender.associate(LOOPBACK, port, ae_title="CEMNODE", evt_handlers=tcp_handlers())
            for number in range(count):
                (content,) = chance.choice(sources).contents(number)
                (folder / f"{number}.dcm").write_bytes(damage(content, chance))
                outcomes["refused"] += link.send_c_store(folder / f"{number}.dcm").Status != 0
            link.release()
            wait_for(
                lambda: not (data.studies.waiting() or data.outbox.pending_destinations()), 900
            )
            assert node.poll() is None
    normal = []
    for uid, reports in pacs.reports.items():
        for text in reports.values():
            kind = "marked" if "suspicious lesion" in text else "reported as not analysed"
            if kind != "marked" and "no mark" in text:
                kind, normal = "read as normal", [*normal, uid[-7:]]
            outcomes[kind] += 1
    outcomes["no CEM image, nothing sent"] = count - outcomes.total()
    outcomes["internal errors"] = (folder / "node.log").read_text().count(" ERROR ")
    return dict(outcomes), normal


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print(*send_damaged(Path(name), *map(int, sys.argv[1:] or [1000])))
