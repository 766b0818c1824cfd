"""What a data set holds: its counts, and a contact sheet with the lesions boxed."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2

from cemnode.analysis.results import BPE_LEVELS, NOTICE
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.lesions import lesion_boxes
from cemtrain.data.pictures import extent_of
from cemtrain.output_folder import OutputFolder
from cemtrain.pages import Table, render
from cemtrain.progress import for_each

THUMBNAIL_ROWS = 260
COLUMNS = ("Views", "malignant", "benign", "normal", "No box", *BPE_LEVELS, "With LE", "Refused")


def counts(dataset: CaseSet) -> Table:
    """How many views have each label, overall, by fold and by site."""
    groups = {"All": dataset.cases}
    for fold in sorted({case.fold for case in dataset.cases}):
        groups[f"Fold {fold}"] = dataset.fold(fold)
    for site in sorted({case.scanner for case in dataset.cases}):
        groups[f"Site {site}"] = [case for case in dataset.cases if case.scanner == site]
    return {name: _row(cases) for name, cases in groups.items()}


def _row(cases: Sequence[Case]) -> dict[str, int]:
    tally: Counter[str | None] = Counter({"Views": len(cases)})
    for case in cases:
        tally[case.pathology] += 1
        tally[None if case.bpe_consensus is None else BPE_LEVELS[case.bpe_consensus]] += 1
        tally["No box"] += case.pathology in ("malignant", "benign") and not case.outlines
        tally["With LE"] += case.low_energy is not None
        tally["Refused"] += case.is_refused
    return {"Patients": len({case.patient for case in cases})} | {c: tally[c] for c in COLUMNS}


def write_contact_sheet(dataset: CaseSet, out: Path) -> Path:
    """Write the page and its thumbnails into `out`, and return the page's path."""
    thumbnails = for_each(dataset.cases, partial(_thumbnail, dataset), "Drawing")
    files = {f"thumbnails/{number}.jpg": picture for number, picture in enumerate(thumbnails)}
    values = {"tables": {"Counts": counts(dataset)}, "cases": dataset.cases, "levels": BPE_LEVELS}
    page = render("contact-sheet.html", values | {"notice": NOTICE, "rows": THUMBNAIL_ROWS})
    OutputFolder(out).write(files | {"contact-sheet.html": page.encode()})
    return out / "contact-sheet.html"


def _thumbnail(dataset: CaseSet, case: Case) -> bytes:
    picture = dataset.picture(case.recombined)
    height, width = extent_of(case, picture.shape) or picture.shape
    size = max(1, round(THUMBNAIL_ROWS * width / height)), THUMBNAIL_ROWS
    small = cv2.cvtColor(
        cv2.resize(picture, size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2BGR
    )
    colour = (0, 94, 255) if case.pathology == "malignant" else (233, 180, 86)
    scale = [size[0] / picture.shape[1], size[1] / picture.shape[0]] * 2
    for x0, y0, x1, y1 in (lesion_boxes(case, picture.shape) * scale).round().astype(int).tolist():
        cv2.rectangle(small, (x0, y0), (x1, y1), colour, 2)
    return cv2.imencode(".jpg", small)[1].tobytes()
