"""Measured figures as rows of text, for the terminal, model cards and pages."""

from typing import Any

TITLES = {
    "breast_auroc": "Breast AUROC",
    "specificity_at_90": "Breast specificity at 90% sensitivity",
    "aufroc_0.3": "AUFROC(0.3)",
    "false_positives_at_90": "False positives per image at 90% lesion sensitivity",
    "kappa_non_malignant": "Quadratic kappa, non-malignant images",
    "within_one_grade_non_malignant": "Within one grade, non-malignant images",
    "kappa_all_images": "Quadratic kappa, all images",
}


def figure_rows(results: dict[str, Any]) -> dict[str, str]:
    def text(figure: dict[str, Any]) -> str:
        if figure["value"] is None:
            return "undefined"
        interval = " ({:.3f} to {:.3f})".format(*figure["interval"]) if figure["interval"] else ""
        return f"{figure['value']:.3f}{interval}"

    return {title: text(results[key]) for key, title in TITLES.items() if key in results}


def markdown_table(results: dict[str, Any]) -> str:
    rows = [f"| {title} | {text} |" for title, text in figure_rows(results).items()]
    return "\n".join(["| Measure | Value (95% interval) |", "|---|---|", *rows])
