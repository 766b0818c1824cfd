"""Many small studies, a PACS that keeps count, and the memory of a node."""

import hashlib
import os
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cemnode.phantom.study import simulate_study, write_study
from tests.support.images import REC, SMALL
from tests.support.nodes import scripted_pacs
from tests.support.peers import free_port


class Studies:
    """Copies of one study's files, which differ in their UIDs."""

    def __init__(self, folder, images=None):
        images = images or simulate_study(replace(SMALL, roles=(REC,)))
        self._folder, self._uids = folder, [images[0].StudyInstanceUID]
        self._uids += [image.SOPInstanceUID for image in images]
        self._files = [path.read_bytes() for path in write_study(images, folder / "template")]

    def uid(self, number, index=0):
        return f"{self._uids[index][:-7]}{number:07}"

    def contents(self, number):
        for index, content in enumerate(self._files, 1):
            head, rest = content[:4000], content[4000:]
            for which in (0, index):
                head = head.replace(self._uids[which].encode(), self.uid(number, which).encode())
            yield head + rest

    def write(self, number):
        paths = [self._folder / f"{number}-{index}.dcm" for index in range(len(self._files))]
        for path, content in zip(paths, self.contents(number), strict=True):
            path.write_bytes(content)
        return paths


class CountingPacs:
    def __init__(self):
        self.port, self.is_refusing = free_port(), False
        self.objects = defaultdict(lambda: defaultdict(list))  # digests, by study and object
        self.reports = defaultdict(dict)  # texts, by study and object
        self._lock, self._server = threading.Lock(), None

    def __enter__(self):
        self._server = scripted_pacs(self.port, self._store)
        self._server.__enter__()
        return self

    def __exit__(self, *error):
        self._server.__exit__(*error)

    def studies_with(self, count):
        with self._lock:
            return sum(len(objects) >= count for objects in self.objects.values())

    def _store(self, event):
        if self.is_refusing:
            return 0xA700
        digest = hashlib.sha1(event.request.DataSet.getbuffer()).digest()
        dataset = event.dataset
        with self._lock:
            self.objects[dataset.StudyInstanceUID][dataset.SOPInstanceUID].append(digest)
            if dataset.Modality == "SR":
                summary = dataset.ContentSequence[5].ContentSequence[0].TextValue
                self.reports[dataset.StudyInstanceUID][dataset.SOPInstanceUID] = summary
        return 0


def family(pid):
    """A process and its children."""
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    return [pid, *map(int, found.stdout.split())]


def processor_seconds(pids):
    """What these processes have used so far, together."""
    states = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(state[11]) + int(state[12]) for state in states) / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    """The resident memory of a process and its children, with shared pages counted in each."""
    pages = sum(int(Path(f"/proc/{each}/statm").read_text().split()[1]) for each in family(pid))
    return pages * 4096 / 1e6


def peak_megabytes(pid):
    """The highest that each of them has had so far, by process."""
    peaks = {}
    for each in family(pid):
        with suppress(OSError, IndexError):  # it has ended
            status = Path(f"/proc/{each}/status").read_text()
            peaks[each] = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return peaks
