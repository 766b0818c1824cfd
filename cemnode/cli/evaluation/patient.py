"""The evaluation's part of `cemnode patients export`."""

import shutil
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from cemnode.store.data_folder import Store
from cemnode.store.evaluation.exams import OpenExam
from cemnode.store.patients import Evaluated


def export_evaluated(data: Store, evaluated: Evaluated, out: Path | None) -> dict[str, object]:
    """Her exams and outcomes, as JSON takes them. With `out`, her crops are copied there."""
    exams = []
    for number, opened in enumerate(data.exams.open_all(evaluated.study_uids), 1):
        exam = opened.exam
        uid = exam.study_uid
        described = exam._asdict() | {
            "detector": exam.detector and str(exam.detector),
            "classifier": exam.classifier and str(exam.classifier),
            "result": opened.result,
            "shadows": {name: data.exams.shadow_result(uid, name) for name in exam.shadows},
            "void_reviews": [review for of, review in evaluated.void_reviews if of == uid],
            "views": opened.views,
            "crops": _copy_crops(opened, out, f"exam-{number}") if out else [],
        }
        del described["outcomes"]  # they are listed for the patient, as they are stored
        exams.append(described)
    return to_jsonable_python(_with_names({"exams": exams, "outcomes": evaluated.outcomes}))


def _copy_crops(opened: OpenExam, out: Path, folder: str) -> list[dict[str, str]]:
    copies = []
    for number, ((label, role), path) in enumerate(opened.crops.items(), 1):
        if path.exists():
            (out / folder).mkdir(mode=0o700, exist_ok=True)
            file = f"{folder}/crop-{number}.png"
            shutil.copy(path, out / file)  # with its private mode
            copies.append({"view": label, "role": role, "file": file})
    return copies


def _with_names(value: Any) -> Any:
    """Named tuples as objects, which JSON would otherwise show as bare lists."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _with_names(each) for key, each in value.items()}
    return list(map(_with_names, value)) if isinstance(value, list | tuple) else value
