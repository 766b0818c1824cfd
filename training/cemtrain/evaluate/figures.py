"""The titles of measured figures, for the terminal, model cards and pages."""

from collections.abc import Mapping
from typing import Any

from cemtrain.pages import Table, markdown

_BPE_TITLES = {
    "kappa": "Quadratic kappa",
    "within_one_grade": "Within one grade",
    "balanced_accuracy": "Balanced accuracy",
    "high_sensitivity": "Sensitivity for high BPE",
    "high_specificity": "Specificity for high BPE",
    "low_against_high": "Accuracy, low against high",
    "mae": "Centre-of-gravity MAE",
}
TITLES = {
    "images": "Images",
    "malignant_breasts": "Malignant breasts",
    "sensitivity": "Breast sensitivity at the threshold",
    "specificity": "Breast specificity at the threshold",
    "breast_auroc": "Breast AUROC",
    "auroc_against_benign": "Breast AUROC against benign",
    "specificity_at_90": "Breast specificity at 90% sensitivity",
    "sensitivity_at_74.4": "Breast sensitivity at 74.4% specificity",
    "aufroc_0.3": "AUFROC(0.3)",
    "false_positives_at_90": "False positives per image at 90% lesion sensitivity",
    "mean_iou": "Mean IoU of the cancers found",
    "further_foci": "Further foci",
    "further_foci_marked": "Share of further foci marked",
    "outline_dice": "Outline Dice",
    "breast_auroc_unfused": "Breast AUROC, views not fused",
    "aufroc_0.3_unfused": "AUFROC(0.3), views not fused",
    "mass_accuracy": "Balanced accuracy: mass or non-mass",
    "circumscribed_accuracy": "Balanced accuracy: circumscribed margin",
    "spiculated_accuracy": "Balanced accuracy: spiculated margin",
    "heterogeneous_accuracy": "Balanced accuracy: heterogeneous pattern",
    "no_enhancement_accuracy": "Balanced accuracy: no enhancement",
    "high_images_non_malignant": "Images of high BPE, non-malignant",
    **_BPE_TITLES,
    **{f"{k}_non_malignant": f"{title}, non-malignant images" for k, title in _BPE_TITLES.items()},
    "kappa_all_images": "Quadratic kappa, all images",
}


def figure_table(groups: Mapping[str, Mapping[str, Any]]) -> Table:
    """One row for each figure that all groups have, and one column per group."""
    return {
        title: {name: results[key] for name, results in groups.items()}
        for key, title in TITLES.items()
        if all(key in results for results in groups.values())
    }


def headline_markdown(results: Mapping[str, Any]) -> str:
    """The figures of one group as a Markdown table."""
    return markdown(figure_table({"Value (95% interval)": results}))
