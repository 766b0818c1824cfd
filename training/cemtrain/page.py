"""An evaluation as `results.json` and one self-contained `report.html`."""

import base64
import json
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Template
from matplotlib.figure import Figure

from cemnode.analysis.results import NOTICE
from cemtrain.bpe import metrics as bpe_metrics
from cemtrain.dataset import Dataset
from cemtrain.detector import summary as detector_summary
from cemtrain.detector.plots import plots
from cemtrain.figures import figure_rows
from cemtrain.predictions import Detection, Grading

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>cemtrain evaluation</title>
<style>
body { font: 15px sans-serif; margin: 2em auto; max-width: 1200px }
td, th { border-bottom: 1px solid #ccc; padding: .3em .7em; text-align: left }
table { border-collapse: collapse } img { max-width: 100% }
</style>
<h1>Evaluation</h1>
<p><b>{{ notice }}</b> {{ method }} Folds: {{ folds | join(", ") }}.
In brackets are 95% intervals, from resampling patients.</p>
{% for title, columns in tables.items() %}<h2>{{ title }}</h2>
<table><tr><th></th>{% for name in columns %}<th>{{ name }}</th>{% endfor %}</tr>
{% for measure in columns["all"] %}<tr><th>{{ measure }}</th>
{% for cells in columns.values() %}<td>{{ cells[measure] }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endfor %}
{% for title, data in pictures %}<h2>{{ title }}</h2>
<img alt="{{ title }}" src="data:image/png;base64,{{ data }}">{% endfor %}
</html>
"""


def write_evaluation(
    out: Path,
    dataset: Dataset,
    method: str,
    detections: Sequence[Detection],
    gradings: Sequence[Grading],
) -> dict[str, Any]:
    cases = [prediction.case for prediction in detections or gradings]
    results: dict[str, Any] = {"notice": NOTICE, "method": method}
    results["folds"] = sorted({case.fold for case in cases})
    tables, pictures = {}, []
    if detections:
        results["detection"] = detector_summary.summarise(detections)
        tables["Detection"] = _columns(results["detection"])
        pictures = [(title, _encoded(figure)) for title, figure in plots(detections, dataset)]
    if gradings:
        results["bpe"] = bpe_metrics.summarise(gradings)
        tables["BPE"] = _columns(results["bpe"])
    page = Template(PAGE, autoescape=True).render(results, tables=tables, pictures=pictures)
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    (out / "report.html").write_text(page, encoding="utf-8")
    return results


def _columns(results: dict[str, Any]) -> dict[str, dict[str, str]]:
    groups = {"all": results, **results.get("subgroups", {})}
    return {
        name: {"Images": group["images"], **figure_rows(group)} for name, group in groups.items()
    }


def _encoded(figure: Figure) -> str:
    figure.savefig(buffer := BytesIO(), format="png")
    return base64.b64encode(buffer.getvalue()).decode()
