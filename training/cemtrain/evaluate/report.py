"""An evaluation as `results.json` and one self-contained `report.html`."""

import base64
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from pydantic_core import to_json

from cemnode.analysis.results import BPE_LEVELS, NOTICE
from cemtrain.data.dataset import CaseSet
from cemtrain.evaluate.bpe import summary as bpe_summary
from cemtrain.evaluate.detector import summary as detector_summary
from cemtrain.evaluate.detector.plots import plots
from cemtrain.evaluate.figures import figure_table, headline_markdown
from cemtrain.evaluate.predictions import Detection, Grading
from cemtrain.output_folder import OutputFolder
from cemtrain.pages import Table, markdown, render

REPORT_FILES = ("results.json", "report.html")
FURTHER_TITLES = {
    "at_threshold": "As the node reports",
    "comparison": "Against the other bundle, on the same views",
    "stress": "Under stress",
}


class Evaluation(NamedTuple):
    """The predictions of one evaluation, and a sentence on how they were made."""

    method: str
    detections: Sequence[Detection]
    gradings: Sequence[Grading]
    tables: Mapping[str, Table]  # further ones, by their key in FURTHER_TITLES


def write_evaluation(out: Path, dataset: CaseSet, evaluation: Evaluation) -> dict[str, Any]:
    """Write both files into `out`, and return what `results.json` holds."""
    method, detections, gradings, further = evaluation
    cases = [prediction.case for prediction in detections or gradings]
    results: dict[str, Any] = {"notice": NOTICE, "method": method}
    results["folds"] = sorted({case.fold for case in cases})
    tables: dict[str, Table] = {}
    pictures = []
    if detections:
        found = results["detection"] = detector_summary.summarise(detections)
        tables["Detection"] = figure_table({"all": found, **found["subgroups"]})
        pictures = [(title, _encoded(figure)) for title, figure in plots(detections, dataset)]
    if gradings:
        results["bpe"] = bpe_summary.summarise(gradings, dataset)
        tables |= _bpe_tables(results["bpe"])
    for key, table in further.items():
        results[key] = tables[FURTHER_TITLES[key]] = table
    page = render("report.html", results | {"tables": tables, "pictures": pictures})
    encoded = to_json(results, indent=2, inf_nan_mode="null") + b"\n"
    OutputFolder(out).write(dict(zip(REPORT_FILES, (encoded, page.encode()), strict=True)))
    return results


def as_markdown(results: dict[str, Any]) -> str:
    """The headline figures, for the terminal."""
    tables = [headline_markdown(results[task]) for task in ("detection", "bpe") if task in results]
    tables += [markdown(results[key]) for key in FURTHER_TITLES if key in results]
    return "\n\n".join([f"{NOTICE} {results['method']}", *tables])


def _bpe_tables(results: dict[str, Any]) -> dict[str, Table]:
    confusion = zip(BPE_LEVELS, results["confusion_non_malignant"], strict=True)
    return {
        "BPE": figure_table({"Value": results}),
        "Consensus (rows) against the model's grade, non-malignant images": {
            level: dict(zip(BPE_LEVELS, counts, strict=True)) for level, counts in confusion
        },
        "BPE by lesion": figure_table(results["subgroups"]),
        "BPE by grade": {
            level: {
                "One-vs-rest AUC": auc,
                "Median texture length in mm": results["texture_length_mm"].get(level),
            }
            for level, auc in results["one_vs_rest_auc"].items()
        },
        "Between readings": {
            pair: {"Quadratic kappa": kappa}
            for pair, kappa in results["kappa_between_readings"].items()
        },
        "Rules for breasts and studies": results["rules"],
    }


def _encoded(figure: Figure) -> str:
    figure.savefig(buffer := BytesIO(), format="png")
    return base64.b64encode(buffer.getvalue()).decode()
