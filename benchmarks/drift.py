"""How soon drift is noticed, and how often falsely, on real images. It takes about five minutes.

    python -m benchmarks.drift DATA STATISTICS.json

DATA is the imported CDD-CESM. Each image becomes DICOM once per change, and its statistics are kept
in STATISTICS.json. Sequences of exams are then drawn from the patients of the main scanner. Scores
are the released detector's out-of-fold ones, and the BPE labels stand in for the classifier.
"""

import json
import sys
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

import cv2
import numpy as np

from cemnode.analysis.bundle import released_bundle
from cemnode.analysis.models import Models
from cemnode.evaluation.drift.alerts import Drift
from cemnode.evaluation.exams import Breast, Exam, ExamState
from cemnode.evaluation.image_statistics import exam_statistics, image_statistics
from cemnode.imaging.breast import BACKGROUND_TOLERANCE
from cemtrain.data.conditions import Condition
from cemtrain.data.dataset import CaseSet
from cemtrain.evaluate.prediction_tables import TABLE_FILE, detections_from_table
from cemtrain.pages import markdown

TARGET_EXAMS = 30
TRIALS = 300
REFUSED_SHARE = 0.03  # no public image is refused, so some exams are made partial at random
UNCHANGED = "Unchanged"
# The factors of noise and of sharpness.
CHANGES = {
    UNCHANGED: (1, 1),
    "Double the noise": (2, 1),
    "Half the noise": (0.5, 1),
    "Double the sharpness": (1, 2),
    "Half the sharpness": (1, 0.5),
}


def sharpened(picture, factor):
    """The picture with the detail below a blur of one pixel multiplied by `factor`."""
    tissue = picture > BACKGROUND_TOLERANCE
    grey = picture.astype(np.float32)
    changed = grey + (factor - 1) * (grey - cv2.GaussianBlur(grey, (0, 0), 1))
    return np.where(tissue, changed.round().clip(1, 255), picture).astype(np.uint8)


def measure_images(dataset, kept):
    """The statistics of each image, by change and name. The file `kept` spares a repeat."""
    statistics = json.loads(kept.read_text()) if kept.exists() else {}
    for change, (noise, sharpness) in CHANGES.items():
        if change not in statistics:
            condition = Condition(noise=noise, detector=(0, 0))
            own = statistics[change] = {}
            for case in dataset.cases:
                picture = sharpened(dataset.picture(case.recombined), sharpness)
                breast = condition.channels(case, picture, None).recombined
                own[case.name] = image_statistics(breast)
            kept.write_text(json.dumps(statistics))
    return statistics


def exams_of(dataset, statistics, scanner):
    """One exam for each patient of `scanner`, with these `statistics` of its images."""
    manifest = Models.read().detector.manifest
    table = (released_bundle("detector") / TABLE_FILE).read_text()
    by_patient = defaultdict(list)
    for detection in detections_from_table(table, dataset):
        if detection.case.scanner == scanner:
            by_patient[detection.case.patient].append(detection)
    exams = []
    for views in by_patient.values():
        score = float(manifest.calibration.apply(max(view.score for view in views)))
        grade = max(view.case.bpe_consensus for view in views)
        breasts = {"L": Breast(score, int(score >= manifest.threshold), grade, grade)}
        own = exam_statistics(statistics[view.case.name] for view in views)
        exams.append(Exam("", "", date.min, breasts=breasts, bpe=grade, statistics=own))
    return exams


def replay(random, *stretches):
    """The changes that are found in a sequence, which draws so many exams from each pool."""
    drawn = [pool[n] for pool, count in stretches for n in random.integers(len(pool), size=count)]
    states = np.where(random.random(len(drawn)) < REFUSED_SHARE, "partial", "complete")
    exams = [
        exam._replace(kept_at=number, state=ExamState(state))
        for number, (exam, state) in enumerate(zip(drawn, states, strict=True))
    ]
    return Drift(exams).changes


def delays(random, usual, changed, earlier):
    """In each trial, how many changed exams it took to raise an alert; infinite above 100."""
    found = []
    for _ in range(TRIALS):
        changes = replay(random, (usual, earlier), (changed, 100))
        late = [c.first.kept_at + 1 - earlier for c in changes if c.first.kept_at >= earlier]
        found.append(min(late, default=np.inf))
    return np.array(found)


def main(data, kept):
    dataset = CaseSet.load(data)
    statistics = measure_images(dataset, kept)
    pools = {change: exams_of(dataset, statistics[change], "1") for change in CHANGES}
    usual = pools.pop(UNCHANGED)
    pools["The second scanner"] = exams_of(dataset, statistics[UNCHANGED], "2")
    random = np.random.default_rng(0)
    table = defaultdict(dict)
    for change, pool in pools.items():
        for earlier in (30, 300):
            found = delays(random, usual, pool, earlier)
            table[change][f"After {earlier} exams"] = (
                f"{(found <= TARGET_EXAMS).mean():.1%} within {TARGET_EXAMS}; "
                f"median {np.median(found):.0f}, worst {found.max():.0f}"
            )
    print(f"{len(usual)} patients, {TRIALS} trials each", markdown(table), sep="\n\n")
    for length, count in ((200, 1000), (2000, 200)):
        false = Counter(c.kind for _ in range(count) for c in replay(random, (usual, length)))
        rate = 2000 * false.total() / (length * count)
        print(
            f"{count} unchanged runs of {length}: {rate:.2f} alerts per 2,000 exams, {dict(false)}"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
