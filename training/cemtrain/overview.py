"""What a data set holds: its counts, and a contact sheet with the lesions boxed."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
from jinja2 import Template

from cemnode.analysis.results import BPE_LEVELS, NOTICE
from cemtrain.dataset import Case, Dataset
from cemtrain.figures import HTML_TABLES, Table
from cemtrain.lesions import lesion_boxes
from cemtrain.pictures import extent_of
from cemtrain.progress import for_each

THUMBNAIL_ROWS = 260
COLUMNS = ("Views", "malignant", "benign", "normal", "No box", *BPE_LEVELS, "With LE", "Refused")
PAGE = (
    """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>cemtrain data set</title>
<style>
body { font: 15px sans-serif; margin: 2em }
td, th { border-bottom: 1px solid #ccc; padding: .3em .7em }
figure { display: inline-block; vertical-align: top; margin: .3em; width: min-content }
figcaption { font-size: 12px }
</style>
<h1>Data set</h1><p><b>{{ notice }}</b> Cancers are boxed in orange, and benign lesions in blue.</p>
"""
    + HTML_TABLES
    + """<h2>Views</h2>{% for case in cases %}<figure>
<img loading="lazy" height="{{ rows }}" alt="" src="thumbnails/{{ loop.index0 }}.jpg"><figcaption>
{{ case.name }}, fold {{ case.fold }}<br>{{ case.pathology or "no pathology" }}
{%- if case.bpe_readings %}, BPE {{ levels[case.bpe_consensus] }}{% endif %}
{%- if case.is_refused %}<br><b>Refused: {{ case.cutout.refusal }}</b>{% endif %}
</figcaption></figure>{% endfor %}</html>
"""
)


def counts(dataset: Dataset) -> Table:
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


def write_contact_sheet(dataset: Dataset, out: Path) -> Path:
    (out / "thumbnails").mkdir(parents=True, exist_ok=True)
    thumbnails = for_each(dataset.cases, partial(_thumbnail, dataset), "Drawing")
    for number, picture in enumerate(thumbnails):
        (out / "thumbnails" / f"{number}.jpg").write_bytes(picture)
    values = {"tables": {"Counts": counts(dataset)}, "as_text": str, "levels": BPE_LEVELS}
    page = Template(PAGE, autoescape=True).render(
        values, cases=dataset.cases, notice=NOTICE, rows=THUMBNAIL_ROWS
    )
    (out / "contact-sheet.html").write_text(page, encoding="utf-8")
    return out / "contact-sheet.html"


def _thumbnail(dataset: Dataset, case: Case) -> bytes:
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
