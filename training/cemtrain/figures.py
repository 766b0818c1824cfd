"""Measured figures as tables of text, for the terminal, model cards and pages."""

import math
from collections.abc import Mapping
from typing import Any

Table = Mapping[str, Mapping[str, Any]]  # by row and column

# A Jinja fragment for `tables`, by title, with `as_text` for their cells.
HTML_TABLES = """{% for title, rows in tables.items() if rows %}<h2>{{ title }}</h2>
<table><tr><th></th>{% for name in rows.values() | first %}<th>{{ name }}</th>{% endfor %}</tr>
{% for name, cells in rows.items() %}<tr><th>{{ name }}</th>
{% for cell in cells.values() %}<td>{{ as_text(cell) }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endfor %}
"""
_BPE_TITLES = {
    "kappa": "Quadratic kappa",
    "within_one_grade": "Within one grade",
    "balanced_accuracy": "Balanced accuracy",
    "low_against_high": "Accuracy, low against high",
    "mae": "Centre-of-gravity MAE",
}
TITLES = {
    "breast_auroc": "Breast AUROC",
    "specificity_at_90": "Breast specificity at 90% sensitivity",
    "aufroc_0.3": "AUFROC(0.3)",
    "false_positives_at_90": "False positives per image at 90% lesion sensitivity",
    "breast_auroc_unfused": "Breast AUROC, views not fused",
    "aufroc_0.3_unfused": "AUFROC(0.3), views not fused",
    **_BPE_TITLES,
    **{f"{k}_non_malignant": f"{title}, non-malignant images" for k, title in _BPE_TITLES.items()},
    "kappa_all_images": "Quadratic kappa, all images",
}


def as_text(value: Any) -> str:
    """A number, or a figure with its interval."""
    if isinstance(value, dict):
        interval = " ({:.3f} to {:.3f})".format(*value["interval"]) if value["interval"] else ""
        return as_text(value["value"]) + interval
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "undefined"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def figure_table(groups: Mapping[str, Mapping[str, Any]]) -> Table:
    """One row per measure, and one column per group."""
    return {
        title: {name: results[key] for name, results in groups.items()}
        for key, title in ({"images": "Images"} | TITLES).items()
        if all(key in results for results in groups.values())
    }


def markdown(table: Table) -> str:
    columns = list(next(iter(table.values()), {}))
    rows = [[name, *(as_text(cells[c]) for c in columns)] for name, cells in table.items()]
    lines = [["", *columns], ["---"] * (len(columns) + 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def headline_markdown(results: Mapping[str, Any]) -> str:
    return markdown(figure_table({"Value (95% interval)": results}))
