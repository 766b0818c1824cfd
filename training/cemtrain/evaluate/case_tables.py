"""Every case's predictions beside its labels, as CSV files for one's own statistics."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cemnode.analysis.results import BPE_LEVELS
from cemnode.spreadsheet import write_csv
from cemtrain.data.dataset import Case
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.predictions import MIN_IOU, Detection, Grading

CASE_FILES = ("predictions.csv", "breasts.csv", "findings.csv")

Row = dict[str, Any]  # None is an empty cell: not known, or not assessed


def case_files(detections: Sequence[Detection], gradings: Sequence[Grading]) -> dict[str, bytes]:
    """The content of `CASE_FILES`. Without detections, there is only the first."""
    tables = [_views(detections, gradings), _breasts(detections), _findings(detections)]
    return {
        name: _as_csv(rows)
        for name, rows in zip(CASE_FILES, map(list, tables), strict=True)
        if rows
    }


def _views(detections: Sequence[Detection], gradings: Sequence[Grading]) -> Iterator[Row]:
    rows: dict[str, Row] = {}
    for detection in detections:
        rows.setdefault(detection.case.name, _labels(detection.case)).update(_detected(detection))
    for grading in gradings:
        rows.setdefault(grading.case.name, _labels(grading.case)).update(_graded(grading))
    return iter(rows.values())


def _labels(case: Case) -> Row:
    named = ("patient", "side", "view", "fold", "scanner", "pathology", "birads", "lesion_type")
    return {"case": case.name} | {name: getattr(case, name) for name in named}


def _detected(view: Detection) -> Row:
    has_marks = view.threshold is not None and not view.is_refused
    return {
        "assessed": not view.is_refused,
        "score": None if view.is_refused else _rounded(view.score),
        "threshold": view.threshold,
        "marks": int(view.marks.sum()) if has_marks else None,
        "false_marks": int(view.false_marks.sum()) if has_marks and view.is_judged else None,
        "lesions": len(view.lesions),
        "lesions_marked": int(view.marked_lesions.sum()) if has_marks else None,
    }


def _graded(view: Grading) -> Row:
    case = view.case
    row: Row = {f"reader_{name}": BPE_LEVELS[n] for name, n in case.readings_by_reader.items()}
    row["bpe_consensus"] = None if case.bpe_consensus is None else BPE_LEVELS[case.bpe_consensus]
    row["bpe_assessed"] = view.bpe is not None
    row["bpe"] = view.bpe and view.bpe.level
    for grade, level in enumerate(BPE_LEVELS):
        row[f"p_{level}"] = view.bpe and _rounded(view.bpe.probabilities[grade])
    return row


def _breasts(detections: Sequence[Detection]) -> Iterator[Row]:
    for views in roc.breasts_of([detections]):
        case = views[0].case
        assessed = [view for view in views if not view.is_refused]
        is_labelled = any(view.case.pathology for view in views)
        yield {
            "patient": case.patient,
            "study": case.study[1],
            "side": case.side,
            "fold": case.fold,
            "cases": " ".join(view.case.name for view in views),
            "malignant": roc.has_cancer(views) if is_labelled else None,
            "assessed": bool(assessed),
            "score": max((_rounded(view.score) for view in assessed), default=None),
            "marked": roc.is_marked(views) if assessed and views[0].threshold is not None else None,
        }


def _findings(detections: Sequence[Detection]) -> Iterator[Row]:
    for view in detections:
        overlaps = view.overlaps.max(axis=0, initial=0)
        for number, (box, score) in enumerate(zip(view.boxes, view.scores, strict=True)):
            is_on_cancer = view.case.pathology == "malignant" and overlaps[number] >= MIN_IOU
            yield {
                "case": view.case.name,
                "score": _rounded(score),
                "reported": None if view.threshold is None else bool(view.marks[number]),
                **dict(zip(("x0", "y0", "x1", "y1"), box.round(1).tolist(), strict=True)),
                "iou": round(float(overlaps[number]), 4) if len(view.lesions) else None,
                "on_cancer": bool(is_on_cancer) if view.is_judged else None,
            }


def _rounded(score: float) -> float:
    return float(f"{score:.6g}")


def _as_csv(rows: Sequence[Row]) -> bytes:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "table.csv"
        write_csv(path, [columns, *([row.get(column) for column in columns] for row in rows)])
        return path.read_bytes()
