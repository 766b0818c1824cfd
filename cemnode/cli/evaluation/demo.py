"""`cemnode demo --evaluation`: a silent node with simulated exams, readers and pathology."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cemnode.analysis.bundle import released_bundle
from cemnode.analysis.results import BPE_LEVELS, NOTICE
from cemnode.cli.evaluation import stand_ins
from cemnode.cli.main import main
from cemnode.cli.serve import running
from cemnode.config import read_config
from cemnode.errors import CemnodeError
from cemnode.evaluation.exams import SIDES, Grade, Region
from cemnode.phantom.cohort import SimulatedExam, simulated_exams
from cemnode.spreadsheet import write_csv
from cemnode.store.accounts import Role
from cemnode.store.data_folder import Store

READERS = ("simulated reader 1", "simulated reader 2")
VISITOR = "reader"
SHADOW_THRESHOLD = 0.6
SECONDS_PER_EXAM = 60
CONFIG = """
[node]
port = 0

[[sources]]
ae_title = "MODALITY"

[console]
port = 0
password = "{password}"

[[evaluation.shadows]]
name = "stricter"
detector = "stricter"
"""


@contextmanager
def simulated_evaluation(count: int, plots: Path) -> Iterator[None]:
    """Evaluate `count` exams and save the `plots`. The node and its data last for the context."""
    exams = simulated_exams(count)
    print(f"{NOTICE}\nSending {len(exams)} simulated exams to a silent node ...", flush=True)
    password = secrets.token_urlsafe(12)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        config = folder / "cemnode.toml"
        config.write_text(CONFIG.format(password=password))
        _write_stricter_detector(folder / "stricter")
        write_outcomes(exams, folder / "pathology.csv")
        with running(read_config(config)) as (node, console):
            for exam in tqdm(exams, unit="exam", disable=None):
                images = exam.images()
                stand_ins.send(images, node.port)
                stand_ins.await_kept(node.data, SECONDS_PER_EXAM)
                read(node.data, exam, images[0].StudyInstanceUID)
            node.data.accounts.add(VISITOR, Role.READER, password, "the demo")
            for command in (
                ["outcomes", "import", str(folder / "pathology.csv")],
                ["stats", "--plots", str(plots)],
            ):
                print(f"\n$ cemnode {' '.join(command)}", flush=True)
                if main([*command, "--config", str(config)]):
                    raise CemnodeError("that command failed")
            print(
                f"\nAll of this is simulated, and says nothing of the models. The plots are in "
                f"{plots}.\nThe console is at {console}, for admin and for "
                f"{VISITOR}, with the password {password}.\nCommands take --config {config}."
            )
            yield


def read(data: Store, exam: SimulatedExam, study_uid: str) -> None:
    """Let each of `READERS` review the exam, and err now and then."""
    phantom = exam.phantom
    lesions = [
        Region(str(position), position.laterality, box)
        for position in phantom.positions
        for box in phantom.lesion_boxes(position)
    ]
    random = np.random.default_rng([phantom.seed, len(READERS)])
    for reader in READERS:
        is_suspicious = random.random() < (0.9 if exam.is_cancer else 0.3)
        categories = {lesion.side: "4" if is_suspicious else "3" for lesion in lesions}
        slipped = BPE_LEVELS.index(phantom.bpe) + round(random.normal(0, 0.4))
        bpe = min(max(slipped, 0), len(BPE_LEVELS) - 1)
        sides = {position.laterality for position in phantom.positions}
        grades = {side: Grade(bpe, categories.get(side, "1")) for side in sides}
        stand_ins.review(data, study_uid, reader, grades, lesions if is_suspicious else [])


def write_outcomes(exams: Sequence[SimulatedExam], path: Path) -> None:
    """Write a sheet with a biopsy of each lesion, and a follow-up of most other breasts."""
    rows: list[list[object]] = [["MRN", "Side", "Date", "Pathology", "Follow-up"]]
    for exam in exams:
        name = exam.phantom.name
        biopsied = {lesion.side for lesion in exam.phantom.lesions}
        for side in SIDES:
            if side in biopsied:
                diagnosis = "IDC" if exam.is_cancer else "fibroadenoma"
                rows.append([name, side, exam.day + timedelta(10), diagnosis, ""])
            elif exam.phantom.seed % 5:
                rows.append([name, side, exam.day + timedelta(370), "", "normal"])
    write_csv(path, rows)


def _write_stricter_detector(folder: Path) -> None:
    shutil.copytree(released_bundle("detector"), folder, copy_function=shutil.copyfile)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest |= {"version": "stricter", "threshold": SHADOW_THRESHOLD, "operating_point": None}
    (folder / "manifest.json").write_text(json.dumps(manifest))
