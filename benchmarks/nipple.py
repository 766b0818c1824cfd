"""Fit the nipple finder's weights on folds 1 to 3, and measure the released ones on folds 0 and 4.

    python -m benchmarks.nipple DATA

DATA is CDD-CESM as `cemtrain import cdd-cesm` wrote it. The nipples are model-labelled.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from cemnode.imaging import nipple
from cemtrain.data.cdd_cesm import TABLES
from cemtrain.data.dataset import CaseSet
from cemtrain.data.pictures import read_channels

TUNING_FOLDS = (1, 2, 3)
SHAPE = (720, 400)  # the usual proportions
SIZE_MM = (131, 235)  # the usual width and height
HIT_CELLS = 4
DECAY = 0.02


def labelled(dataset):
    """Each labelled case with its picture, its nipple in the frame if one shows, and its looks."""
    cases = {case.name: case for case in dataset.cases}
    with (TABLES / "nipples-model-labelled.csv").open() as table:
        for row in csv.DictReader(table):
            case = cases[row["image"]]
            channels, shape = read_channels(dataset, case, with_low_energy=False)
            breast = channels.recombined
            point = None
            if row["x"]:
                stored = np.multiply([float(row["x"]), float(row["y"])], shape[::-1])
                point = breast.frame.points_from_stored(stored)
            yield case, breast.resized(SHAPE), point, row["appearance"]


def without_enhancement(picture, point):
    """The picture with plain noise around the nipple, as from a scanner that shows it dim."""
    rows, columns = np.indices(SHAPE)
    inside = picture > 0
    near = inside & (np.hypot(columns - point[0] * SHAPE[1], rows - point[1] * SHAPE[0]) < 60)
    noise = np.random.default_rng(0).normal(0, 2, SHAPE)
    plain = (np.median(picture[near]) + noise).clip(1, 255)
    return np.where(near, plain, picture).astype(np.uint8)


def fit(examples):
    """The weights under which the labelled cells, or "no nipple", are likeliest."""
    dimmed = [
        (case, without_enhancement(picture, point), point, appearance)
        for case, picture, point, appearance in examples[::3]
        if appearance == "in profile"
    ]
    problems = []
    for case, picture, point, _ in examples + dimmed:
        cells, measurements = nipple.candidates(picture, case.view == "CC")
        choices = np.zeros((len(cells) + 1, measurements.shape[1] + 1), np.float32)
        choices[:-1, :-1] = measurements
        choices[-1, -1] = 1
        right = np.array([len(cells)])
        if point is not None:
            distances = np.hypot(*(cells + 0.5 - point[::-1] * nipple.GRID).T)
            right = np.flatnonzero(distances <= max(HIT_CELLS, distances.min()))
        problems.append((choices, right))

    def loss(weights):
        value = DECAY * weights[:-1] @ weights[:-1]
        gradient = 2 * DECAY * np.append(weights[:-1], 0)
        for choices, right in problems:
            logs = log_softmax(choices @ weights.astype(np.float32))
            hit = logsumexp(logs[right])
            value -= hit
            gradient += np.exp(logs) @ choices - np.exp(logs[right] - hit) @ choices[right]
        return float(value), gradient

    return minimize(loss, np.zeros(len(nipple.WEIGHTS)), jac=True, method="L-BFGS-B").x


def errors(examples):
    """By appearance: each image's error in mm, NaN without a label, or None if none was found."""
    results = {}
    for case, picture, point, appearance in examples:
        found = nipple.find_nipple(picture, case.view == "CC")
        error = np.nan if point is None else np.hypot(*((found.x, found.y) - point) * SIZE_MM)
        results.setdefault(appearance, []).append(error if found.is_found else None)
    return results


def main():
    examples = list(labelled(CaseSet.load(Path(sys.argv[1]))))
    tuning = [each for each in examples if each[0].fold in TUNING_FOLDS]
    untouched = [each for each in examples if each[0].fold not in TUNING_FOLDS]
    print("Weights:", fit(tuning).round(2).tolist())
    for title, chosen in (("Folds 1 to 3", tuning), ("Folds 0 and 4", untouched)):
        for appearance, each in sorted(errors(chosen).items()):
            found = np.array([error for error in each if error is not None])
            line = f"{title}, {appearance}: found in {len(found)} of {len(each)}"
            if np.isfinite(found).any():
                line += f", median error {np.median(found):.1f} mm, {sum(found > 10)} over 10 mm"
            print(line)


if __name__ == "__main__":
    main()
