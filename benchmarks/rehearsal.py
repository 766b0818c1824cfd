"""Rehearse an evaluation on real images, with the commands that a site would use.

    python -m benchmarks.rehearsal DATA DETECTOR BPE FOLDER

DATA is the imported CDD-CESM, and the two bundles held one of its folds out. FOLDER keeps each
finished step, so the command can be repeated. It takes about twenty minutes of one core.

First that fold goes through a silent node, and `cemnode stats` must equal `cemtrain evaluate`. Then
it goes through as another scanner would show it. Each half of its patients is used to calibrate
both bundles and to fine-tune the detector. The results run as shadows on the other half.
"""

import io
import json
import os
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomli_w

from cemnode.cli.evaluation import stand_ins
from cemnode.cli.main import main as cemnode
from cemnode.cli.serve import running
from cemnode.config import read_config
from cemnode.evaluation import agreement
from cemnode.evaluation.exams import Breast, Grade, Pathology, Region
from cemnode.evaluation.intervals import proportion, proportion_difference
from cemnode.evaluation.roc import auroc, target_threshold
from cemnode.spreadsheet import write_csv
from cemnode.store.data_folder import existing_store
from cemtrain.cli import main as cemtrain
from cemtrain.data.conditions import USUAL, Condition
from cemtrain.data.dataset import CaseSet, consensus
from cemtrain.data.lesions import lesion_boxes
from cemtrain.pages import markdown

DAYS = ("2025-01-01", "2025-07-01")  # of the two halves
SEVERITY = [pathology.value for pathology in Pathology]
# Three times the noise, a flatter window and larger pixels. A milder change costs too little.
OTHER_SCANNER = Condition(noise=3, window_width=1.45, detector=(0, 0), spacing_mm=0.2)
REFUSED = Breast(0, 0, -1, 0)  # a miss, without a grade
HALVINGS = 1000
LOGGED = 4000  # characters of each command's output


def run(program, *words):
    """Run a command, and return what it printed. Standard error gets a log of it."""
    print(f"$ {program.__module__.partition('.')[0]}", *words, file=sys.stderr, flush=True)
    with redirect_stdout(io.StringIO()) as printed:
        status = program(list(map(str, words)))
    print(printed.getvalue()[:LOGGED], file=sys.stderr, flush=True)
    assert not status
    return printed.getvalue()


def worst(cases):
    return max((case.pathology for case in cases), key=SEVERITY.index)


@dataclass(frozen=True)
class Site:
    """A silent node in a folder of its own."""

    folder: Path
    models: dict

    def configured(self, shadows=()):
        """The options that name its configuration, with these shadows."""
        settings = {
            "node": {"port": 0, "quiet_seconds": 1},
            "sources": [{"ae_title": stand_ins.MODALITY}],
            "limits": {"workers": 1},
            "models": self.models,
            "evaluation": {"shadows": list(shadows)},
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "cemnode.toml").write_text(tomli_w.dumps(settings))
        return "--config", self.folder / "cemnode.toml"

    def replay(self, dataset, patients, condition):
        """Send each patient's images, review them as the data set has it, and import outcomes."""
        config = self.configured()
        sheet = self.folder / "pathology.csv"
        if not sheet.exists():
            rows = [["Patient ID", "Side", "Date", "Pathology"]]
            with running(read_config(config[1])) as (node, _):
                studies = []
                for number, cases in enumerate(patients):
                    day = DAYS[number % 2]
                    images = [image_of(dataset, case, condition, day) for case in cases]
                    if not node.data.exams.has(images[0].StudyInstanceUID):
                        stand_ins.send(images, node.port)
                    for side in {case.side for case in cases}:
                        pathology = worst(case for case in cases if case.side == side)
                        rows.append([images[0].PatientID, side, day, pathology])
                    uids = [image.SOPInstanceUID for image in images]
                    by_uid = dict(zip(uids, cases, strict=True))
                    studies.append((images[0].StudyInstanceUID, by_uid))
                stand_ins.await_kept(node.data, 60 * len(patients))
                for study_uid, cases in studies:
                    review(node.data, study_uid, cases, dataset, condition)
            write_csv(sheet, rows)
        run(cemnode, "outcomes", "import", sheet, *config)

    def breasts(self, shadow=""):
        """Each breast's live result, or that of the shadow that learned from the other half."""
        config = read_config(self.configured()[1])
        with existing_store(config.node) as data:
            exams = data.exams.load(config.evaluation)
        rows = []
        for exam in sorted(exams, key=lambda exam: exam.patient_id):
            half = DAYS.index(str(exam.day))
            result = exam.shadows[f"{shadow}-{1 - half}"] if shadow and exam.breasts else exam
            for side, outcome in sorted(exam.outcomes.items()):
                score, marks, bpe, _ = result.breasts.get(side, REFUSED)
                read = exam.reviews[0].grades[side].bpe if side in exam.breasts else bpe
                is_cancer = outcome is Pathology.MALIGNANT
                rows.append((exam.patient_id, half, is_cancer, score, marks, bpe, read))
        return np.rec.fromrecords(rows, names="patient,half,truth,score,marks,bpe,read")


def image_of(dataset, case, condition, day):
    (image,) = condition.images(case, dataset.picture(case.recombined), None)
    image.StudyDate = day.replace("-", "")
    return image


def review(data, study_uid, cases, dataset, condition):
    """The outlines are the radiologists', and the BPE grades are model-labelled."""
    opened = data.exams.open(study_uid)
    if opened.exam.reviews or not opened.views:
        return
    readings = defaultdict(list)
    lesions = []
    for view in opened.views:
        case = cases[view.recombined_uid]
        readings[case.side] += case.bpe_readings
        shape = dataset.picture(case.recombined).shape
        origin, unit = condition.points_to_picture(np.array([[0, 0], [1, 1]]), case, shape)
        for box in lesion_boxes(case, shape):
            corners = (box.reshape(2, 2) - origin) / (unit - origin)
            lesions.append(Region(view.label, case.side, tuple(corners.ravel().tolist())))
    grades = {side: Grade(consensus(own), "0") for side, own in readings.items()}
    stand_ins.review(data, study_uid, "data set", grades, lesions)


def check_equal(site, data, fold, out):
    """Print the figures of both programs, which must be the same."""
    if not (out / "results.json").exists():
        detector = "--detector", site.models["detector"]
        run(cemtrain, "evaluate", "--data", data, "--fold", fold, *detector, "--out", out)
    theirs = json.loads((out / "results.json").read_text())["detection"]
    ours = json.loads(run(cemnode, "stats", "--json", *site.configured()))["accuracy"]
    keys = {"sensitivity": "sensitivity", "specificity": "specificity", "auroc": "breast_auroc"}
    table = {k: {"cemnode stats": ours[k], "cemtrain evaluate": theirs[keys[k]]} for k in keys}
    print(markdown(table), end="\n\n")
    assert all(ours[key] == theirs[keys[key]] for key in keys)


def improve(site, half):
    """Calibrate and fine-tune on one half, and run both results as shadows on the other."""
    folder = site.folder / f"half-{half}"
    detector = site.models["detector"]
    data = "--data", folder / "data"
    if not (folder / "data").exists():
        days = "--from", DAYS[half], "--to", DAYS[half]
        run(cemtrain, "import", "node", *site.configured(), *days, "--folds", 2, "--out", data[1])
    if not (folder / "calibrated").exists():
        bundles = "--detector", detector, "--bpe", site.models["bpe"]
        run(cemtrain, "calibrate", *data, *bundles, "--out", folder / "calibrated")
    if not (folder / "tuned").exists():
        train = "train", "site-detector", *data, "--start-from", detector
        for fold in (0, 1):
            run(cemtrain, *train, "--hold-out", fold, "--out", folder / f"run-{fold}")
        run(cemtrain, *train, "--out", folder / "run-all")
        scored = "--validate-with", folder / "run-0", folder / "run-1"
        named = "--name", "tuned", "--version", half, "--out", folder / "tuned"
        run(cemtrain, "export", folder / "run-all", *scored, *data, *named)
    calibrated = {bundle.name: str(bundle) for bundle in (folder / "calibrated").iterdir()}
    shadows = [
        {"name": f"calibrated-{half}", **calibrated},
        {"name": f"tuned-{half}", "detector": str(folder / "tuned")},
    ]
    days = "--from", DAYS[1 - half], "--to", DAYS[1 - half]
    run(cemnode, "shadow", "run", *site.configured(shadows), *days)


def figures(breasts, reference):
    """Each half has a model of its own, so the AUROC is the mean of the two."""
    row = {}
    for name, own in (("Sensitivity", breasts.truth), ("Specificity", ~breasts.truth)):
        hits = [((each.marks > 0) == each.truth)[own] for each in (breasts, reference)]
        row[name] = proportion(hits[0], breasts.patient[own])
        row[f"{name}, change"] = proportion_difference(*hits, breasts.patient[own])
    halves = [breasts[breasts.half == half] for half in (0, 1)]
    row["AUROC"] = float(np.mean([auroc(half.truth, half.score) for half in halves]))
    graded = breasts[~breasts.truth & (breasts.bpe != REFUSED.bpe)]
    row["BPE kappa"] = agreement.estimate(agreement.kappa, graded.read, graded.bpe, graded.patient)
    return row


def calibrated_on_average(breasts):
    """The mean sensitivity and specificity of thresholds from random halves, on the others."""
    patients = np.unique(breasts.patient)
    random = np.random.default_rng(0)
    shares = []
    for _ in range(HALVINGS):
        fitting = np.isin(breasts.patient, random.permutation(patients)[::2])
        threshold = target_threshold(breasts.truth[fitting], breasts.score[fitting])
        rest = breasts[~fitting]
        marked = rest.score >= threshold
        shares.append([marked[rest.truth].mean(), 1 - marked[~rest.truth].mean()])
    return np.mean(shares, axis=0)


def main(data, detector, bpe, folder):
    os.environ["XDG_CONFIG_HOME"] = str(folder / "user")  # for the secret and the folds
    dataset = CaseSet.load(data)
    fold = json.loads((detector / "manifest.json").read_text())["measured"]["weights_held_out_fold"]
    by_patient = defaultdict(list)
    for case in dataset.fold(fold):
        by_patient[case.patient].append(case)
    # Sorted by pathology, so that alternate patients make two like halves.
    patients = sorted(by_patient.values(), key=lambda cases: SEVERITY.index(worst(cases)))
    models = {"detector": str(detector), "bpe": str(bpe)}

    usual = Site(folder / "usual", models)
    usual.replay(dataset, patients, USUAL)
    check_equal(usual, data, fold, folder / "evaluated")

    other = Site(folder / "other", models)
    other.replay(dataset, patients, OTHER_SCANNER)
    for half in (0, 1):
        improve(other, half)
    rows = {
        "The usual scanner": usual.breasts(),
        "The other scanner": other.breasts(),
        "Calibrated": other.breasts("calibrated"),
        "Fine-tuned": other.breasts("tuned"),
    }
    print(markdown({name: figures(own, rows["The other scanner"]) for name, own in rows.items()}))
    means = calibrated_on_average(rows["The other scanner"])
    print(f"\nCalibrated, over {HALVINGS} halvings: sensitivity and specificity {means.round(3)}")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
