"""Who the patients of a data set are: the cohort tables of both papers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, get_args

import numpy as np

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.data.dataset import Case, CaseSet, Density, LesionType, consensus
from cemtrain.data.lesions import lesion_boxes
from cemtrain.data.pictures import spacing_of
from cemtrain.pages import Table

OUTCOMES = ("not biopsied", "biopsied benign", "malignant")  # from best to worst
BIRADS = range(7)


def lesion_lengths_mm(case: Case, dataset: CaseSet) -> list[float]:
    """The longer side of each lesion's box. Empty if the picture's pixel size is unknown."""
    if not case.outlines:
        return []
    shape = dataset.shape(case)
    if not (spacing := spacing_of(case, shape)):
        return []
    boxes = lesion_boxes(case, shape)
    return ((boxes[:, 2:] - boxes[:, :2]) * spacing[::-1]).max(axis=1).tolist()


def cohort_table(dataset: CaseSet, scored: Sequence[Case]) -> Table:
    """A column for the scored cases, one for any others, and one for each of several scanners.

    A characteristic that the data set does not state has no rows.
    """
    names = {case.name for case in scored}
    groups = {"Scored": list(scored), "Others": [c for c in dataset.cases if c.name not in names]}
    scanners = _grouped(dataset.cases, lambda case: case.scanner)
    if len(scanners) > 1:
        groups |= {f"All of scanner {name}": own for name, own in sorted(scanners.items())}
    lengths = {case.name: lesion_lengths_mm(case, dataset) for case in dataset.cases}
    columns = {name: _described(cases, lengths) for name, cases in groups.items() if cases}
    rows = {
        row: {name: column[row] for name, column in columns.items()} for row in columns["Scored"]
    }
    return {row: cells for row, cells in rows.items() if any(cells.values())}


def _described(cases: Sequence[Case], lengths: dict[str, list[float]]) -> dict[str, Any]:
    patients = list(_grouped(cases, lambda case: case.patient).values())
    breasts = list(_grouped(cases, lambda case: case.breast).values())
    densities = [_highest(case.density for case in own) for own in patients]
    categories = [_highest(case.birads for case in own) for own in breasts]
    column = {
        "Patients": len(patients),
        "Breasts": len(breasts),
        "Images": len(cases),
        "Images with LE": sum(case.low_energy is not None for case in cases),
        "Age in years": _spread([_highest(case.age for case in own) for own in patients]),
        **_counted("Patients, {}", OUTCOMES, map(_outcome, patients)),
        **_counted("Patients, density {}", get_args(Density), densities),
        **_counted("Patients, BPE {}", BPE_LEVELS, map(_bpe_level, patients)),
        **_counted("Breasts, {}", OUTCOMES, map(_outcome, breasts)),
        **_counted("Breasts, BI-RADS {}", BIRADS, categories),
        "Lesion length in mm": _spread([mm for case in cases for mm in lengths[case.name]]),
        "Images, no lesion": sum(case.pathology == "normal" for case in cases),
    }
    for kind in get_args(LesionType):
        own = [lengths[case.name] for case in cases if case.lesion_type == kind]
        column[f"Images, {kind}"] = len(own)
        column[f"Summed length in mm, {kind}"] = _spread([sum(each) for each in own if each])
    return column


def _grouped(cases: Sequence[Case], key: Callable[[Case], Hashable]) -> dict[Any, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return groups


def _outcome(cases: Sequence[Case]) -> str | None:
    """The worst of these views."""
    if any(case.pathology == "malignant" for case in cases):
        return "malignant"
    if any(case.pathology == "benign" and case.biopsied for case in cases):
        return "biopsied benign"
    return "not biopsied" if any(case.pathology for case in cases) else None


def _bpe_level(cases: Sequence[Case]) -> str | None:
    """The most common consensus of these views."""
    grade = consensus([case.bpe_consensus for case in cases if case.bpe_consensus is not None])
    return None if grade is None else BPE_LEVELS[grade]


def _highest(values: Iterable[Any]) -> Any:
    return max((value for value in values if value is not None), default=None)


def _counted(title: str, kinds: Iterable[object], values: Iterable[object]) -> dict[str, int]:
    counts = Counter(values)
    return {title.format(kind): counts[kind] for kind in kinds}


def _spread(values: Sequence[float | None]) -> str:
    """The mean, standard deviation and range of the known values; empty if there are none."""
    if not (known := [value for value in values if value is not None]):
        return ""
    return f"{np.mean(known):.0f} ± {np.std(known):.0f} ({min(known):.0f} to {max(known):.0f})"
