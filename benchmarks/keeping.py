"""What an evaluation costs on disk, how well crops stand in for images, and its speed at scale.

python -m benchmarks.keeping disk CDD_CESM    # the download, or a part with both kinds of image
python -m benchmarks.keeping crops DATA [--cases 100]    # the imported data set
python -m benchmarks.keeping scale [--exams 50000]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np
from sqlalchemy import insert, select

from cemnode.analysis.bundle import released_bundle
from cemnode.config import read_config
from cemnode.phantom.mammogram import Exposure, mammogram
from cemnode.store.data_folder import open_store
from cemnode.store.sql.evaluation_tables import ExamDetail, ExamRow, ReviewRow, ShadowRow
from cemnode.study.position import STANDARD_POSITIONS
from tests.support.exams import evaluating_config, keep_exam
from tests.support.images import LE, REC, changed
from tests.support.simulation import SimulatedNode, real_pipeline

DETECTOR = (2850, 2394)


@contextmanager
def silent_node(**evaluation):
    evaluation["shadows"] = [{"name": "same", "detector": released_bundle("detector")}]
    tables = {"evaluation": evaluation, "destinations": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(SimulatedNode(Path(folder), real_pipeline(), **tables)) as node,
    ):
        yield node


def on_detector(picture, side):
    canvas = np.zeros(np.maximum(DETECTOR, picture.shape), np.uint8)
    rows, columns = picture.shape
    canvas[:rows, slice(-columns, None) if side == "R" else slice(columns)] = picture
    return canvas


def disk(arguments):
    """One study from the first two right and left pairs of LE and REC pictures."""
    low_energy = {path.name: path for path in arguments.folder.glob("Low*/*.jpg")}
    paired = [
        (path, low_energy[name])
        for path in sorted(arguments.folder.glob("Subtracted*/*.jpg"))
        if (name := path.name.replace("_CM_", "_DM_")) in low_energy
    ]
    images = []
    for position in STANDARD_POSITIONS:
        side = position.laterality
        paired.remove(pair := next(each for each in paired if f"_{side}_" in each[0].name))
        recombined, low = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in pair)
        exposure = Exposure("Disk", side, position.view)
        for role, picture in {REC: recombined, LE: cv2.resize(low, recombined.shape[::-1])}.items():
            images.append(mammogram(on_detector(picture, side), role, exposure))
    for pixels in (1536, 8000):
        with silent_node(crop_pixels=pixels) as node:
            node.receive(*images)
            node.analyse()
            started = time.process_time()
            node.keep()
            seconds = time.process_time() - started
            opened = node.data.exams.open(images[0].StudyInstanceUID)
            crops = sum(path.stat().st_size for path in opened.crops.values())
            with node.data.database.read() as session:
                tables = (each.__table__ for each in (ExamRow, ExamDetail, ShadowRow))
                rows = sum(len(str(tuple(session.execute(select(each)).one()))) for each in tables)
            print(
                f"crop_pixels {pixels}: {len(opened.crops)} crops of {crops / 1e6:.1f} MB, rows of "
                f"{rows / 1e3:.0f} kB with one shadow, {seconds:.1f} CPU s for crops and shadow"
            )
            print_differences(differences(node, images[0].StudyInstanceUID))


def differences(node, uid):
    """For each view: of the score, of the expected BPE grade, in being marked, and in BPE level."""
    live = node.data.exams.open(uid).result
    shadow = node.data.exams.shadow_result(uid, "same")
    return [
        (
            theirs.score - ours.score,
            theirs.bpe.mean_grade - ours.bpe.mean_grade,
            bool(theirs.marks) != bool(ours.marks),
            theirs.bpe.level != ours.bpe.level,
        )
        for ours, theirs in zip(live.views, shadow.views if shadow else (), strict=True)
    ]


def print_differences(rows):
    scores, grades, marks, levels = np.transpose(rows)
    for name, values in {"score": scores, "expected BPE grade": grades}.items():
        print(
            f"  {name} from crops: mean shift {values.mean():+.4f}, "
            f"median error {np.median(abs(values)):.4f}, largest {abs(values).max():.4f}"
        )
    print(f"  of {len(rows)} views, marked otherwise: {marks.sum():.0f}, BPE: {levels.sum():.0f}")


def crops(arguments):
    """The node's own bundles as a shadow, against their live results."""
    from cemtrain.data.conditions import USUAL  # it needs torch
    from cemtrain.data.dataset import CaseSet

    dataset = CaseSet.load(arguments.data)
    step = max(1, len(dataset.cases) // arguments.cases)
    rows = []
    with silent_node() as node:
        for number, case in enumerate(dataset.cases[::step][: arguments.cases]):
            (image,) = USUAL.images(case, dataset.picture(case.recombined), None)
            node.receive(changed(image, StudyInstanceUID=f"1.{number}"))
            node.settle()
            rows += differences(node, f"1.{number}")
            node.data.retention.delete(f"1.{number}", "the benchmark")
    print_differences(rows)


def fill(data, count):
    """Exams with a lesion, four views, a review and a shadow result each."""
    keep_exam(data, "1")
    statistics = str(dict.fromkeys(("noise", "texture", "fineness", "sharpness"), 1.234))
    cropped = {"digests": " ".join(["f" * 16] * 4), "statistics": statistics.replace("'", '"')}
    with data.database.write() as session:
        exam = session.execute(select(ExamRow.__table__)).one()._asdict()
        scores = {key: exam[key] for key in exam if key != "id" and hasattr(ShadowRow, key)}
        review = {"reader": "ann", "pictures": exam["pictures"], "marks": exam["marks"]}
        review |= {"version": 1, "is_blind": True, "graded_at": 0, "missed": "[]"}
        review |= {"right_bpe": 1, "right_birads": "1", "left_bpe": 1, "left_birads": "5"}
        review["verdicts"] = '[[1,"L",true,[["L CC","L",[1,1,9,9]],["L MLO","L",[1,1,9,9]]]]]'
        numbers = range(2, count + 1)
        exams = [
            exam
            | cropped
            | {"id": n, "study_uid": f"1.2.{n}", "patient_id": f"{n:08}", "accession": f"A{n}"}
            | {"day": date(2025, 1, 1) + timedelta(days=n % 1000)}
            for n in numbers
        ]
        shadow = scores | {"name": "next", "result": "x" * 5000}
        connection = session.connection()
        connection.execute(insert(ExamRow), exams)
        connection.execute(insert(ReviewRow), [review | {"exam_id": n} for n in numbers])
        connection.execute(insert(ShadowRow), [shadow | {"exam_id": n} for n in numbers])
    return [f"{e['id']},L,{e['day'] + timedelta(days=7)},IDC" for e in exams]


def scale(arguments):
    """In CPU seconds, which other work on the machine changes least."""

    def command(*words):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        line = [sys.executable, "-m", "cemnode", *words, "--config", config]
        subprocess.run(line, check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{words[0]}: {seconds:.1f} s")

    with tempfile.TemporaryDirectory() as name:
        config = evaluating_config(folder := Path(name))
        with open_store((settings := read_config(config)).node) as data:
            rows = fill(data, arguments.exams)
            (folder / "sheet.csv").write_text("\n".join(["MRN,Side,Date,Pathology", *rows]))
            command("outcomes", "import", folder / "sheet.csv")
            started = time.process_time()
            exams = data.exams.load(settings.evaluation)
            seconds = time.process_time() - started
            known = sum(bool(exam.outcomes) for exam in exams)
            print(f"loading {len(exams)} exams, {known} with an outcome: {seconds:.1f} s")
            command("export", "--out", folder / "out")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(required=True)
    parsers = {mode: modes.add_parser(mode.__name__) for mode in (disk, crops, scale)}
    for mode, each in parsers.items():
        each.set_defaults(run=mode)
    parsers[disk].add_argument("folder", type=Path)
    parsers[crops].add_argument("data", type=Path)
    parsers[crops].add_argument("--cases", type=int, default=100)
    parsers[scale].add_argument("--exams", type=int, default=50_000)
    arguments = parser.parse_args()
    arguments.run(arguments)
