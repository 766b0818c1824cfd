"""Out-of-fold predictions as a CSV file, from which a bundle's figures can be worked out again.

A table holds raw scores and no labels. The case names lead to those in the data set.
"""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from cemnode.analysis.results import BPE_LEVELS, Bpe
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.errors import DataError
from cemtrain.evaluate.predictions import Detection, Grading

TABLE_FILE = "out-of-fold.csv"
LEAST_OUTLINED_SCORE = 0.03  # a weaker finding's outline is left out, to keep the table small
_CORNERS = ("x0", "y0", "x1", "y1")
_DETECTION_COLUMNS = ("case", "low_energy", "score", *_CORNERS, "outline")


def detections_as_table(detections: Sequence[Detection]) -> str:
    """One row per finding, and one with the case alone for a refused image."""
    names = next((list(each.descriptors[0]) for each in detections if each.descriptors), [])
    rows = []
    for each in detections:
        if each.is_refused:
            rows.append([each.case.name])
        for number, (box, score) in enumerate(zip(each.boxes, each.scores, strict=True)):
            outline = ""
            if each.outlines:
                kept = each.outlines[number] if score >= LEAST_OUTLINED_SCORE else []
                points = [np.rint(polygon).astype(int).ravel().tolist() for polygon in kept]
                outline = json.dumps(points, separators=(",", ":"))
            corners = [f"{value:.1f}" for value in box]
            described = [f"{each.descriptors[number][name]:.3f}" for name in names]
            scores = [f"{each.low_energy:.2f}", f"{score:.5g}"]
            rows.append([each.case.name, *scores, *corners, outline, *described])
    return _as_csv([[*_DETECTION_COLUMNS, *names], *rows])


def detections_from_table(table: str, dataset: CaseSet) -> list[Detection]:
    """The inverse of `detections_as_table`, up to rounding."""
    detections = []
    for case, rows in _rows_by_case(table, dataset):
        shape = dataset.shape(case)
        if not rows[0]["score"]:
            detections.append(Detection.refused(case, shape))
            continue
        names = [name for name in rows[0] if name not in _DETECTION_COLUMNS]
        outlines = [json.loads(row["outline"]) for row in rows if row["outline"]]
        detections.append(
            Detection(
                case,
                shape,
                np.array([[row[corner] for corner in _CORNERS] for row in rows], float),
                np.array([row["score"] for row in rows], float),
                float(rows[0]["low_energy"]),
                [{name: float(row[name]) for name in names} for row in rows if names],
                [[np.reshape(polygon, (-1, 2)) for polygon in outline] for outline in outlines],
            )
        )
    return detections


def gradings_as_table(gradings: Sequence[Grading]) -> str:
    """One row per image, with the probability of each grade unless it was refused."""
    rows = [
        [each.case.name, *(f"{p:.5f}" for p in (each.bpe.probabilities if each.bpe else ()))]
        for each in gradings
    ]
    return _as_csv([["case", *BPE_LEVELS], *rows])


def gradings_from_table(table: str, dataset: CaseSet) -> list[Grading]:
    """The inverse of `gradings_as_table`, up to rounding."""
    gradings = []
    for case, (row,) in _rows_by_case(table, dataset):
        shares = [float(row[level]) for level in BPE_LEVELS if row[level]]
        gradings.append(Grading(case, Bpe.from_probabilities(shares) if shares else None))
    return gradings


def _as_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _rows_by_case(table: str, dataset: CaseSet) -> list[tuple[Case, list[dict[str, str]]]]:
    rows = defaultdict(list)
    for row in csv.DictReader(io.StringIO(table), restval=""):
        rows[row["case"]].append(row)
    cases = {case.name: case for case in dataset.cases}
    if unknown := rows.keys() - cases.keys():
        raise DataError(f"the predictions are of another data set: it has no {min(unknown)}")
    return [(cases[name], own) for name, own in rows.items()]
