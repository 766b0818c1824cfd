"""A bundle's model card, written from what was measured."""

import json

from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import NOTICE
from cemtrain.ensemble import Ensemble
from cemtrain.figures import markdown_table

CREDIT = (
    "Khaled R., Helal M., Alfarghaly O., Mokhtar O., Elkorany A., El Kassas H., Fahmy A., "
    "*Categorized Digital Database for Low energy and Subtracted Contrast Enhanced Spectral "
    "Mammography images* (CDD-CESM), The Cancer Imaging Archive, 2021, doi:10.7937/29kw-ae92, "
    "licensed CC BY 4.0. Pathology and outlines are the work of its radiologists."
)
SHARED_LIMITS = (
    "One centre, and 8-bit exports that each have their own window.",
    "Never validated on vendor DICOM.",
)
LIMITS = {
    "detection": (
        "From REC alone, calcifications and cancers that do not enhance are missed.",
        "A third of the training breasts are malignant, so a score is not a patient's risk.",
    ),
    "bpe": (
        "Agreement with model-labelled grades is not agreement with radiologists.",
        "The grades are skewed low, very few are marked, and lesions probably raise them.",
    ),
}


def model_card(manifest: DetectorManifest | BpeManifest, ensemble: Ensemble) -> str:
    measured = manifest.measured
    fold, results = measured["weights_held_out_fold"], measured["out_of_fold"]
    cases = ensemble.cases(held_out=False)
    patients = len({case.patient for case in cases})
    scored = ", ".join(map(str, measured["scored_folds"]))
    sections = [
        f"# {manifest.name} {manifest.version}",
        f"{NOTICE} Licence: AGPL-3.0-or-later.",
        "## Data",
        CREDIT,
        f"The weights come from {len(cases)} views of {patients} patients"
        + ("." if fold is None else f", and never saw fold {fold}.")
        + f" {manifest.labels}",
        "## Results",
        f"Out-of-fold, on {results['images']} images (folds scored: {scored}). Each fold was "
        "scored by a run of this recipe that never saw it. "
        + "The figures describe the recipe, not these weights alone. " * (scored != str(fold))
        + "Intervals are 95%, from resampling patients.",
        markdown_table(results),
    ]
    if isinstance(manifest, DetectorManifest):
        sections.append(_threshold_text(manifest))
    sees = f"It sees {' and '.join(manifest.channels)} only, as a crop stretched to a fixed shape."
    limits = *SHARED_LIMITS, sees, *LIMITS[manifest.task]
    sections += ["## Limits", "\n".join(f"- {limit}" for limit in limits)]
    for member, recipe in zip(manifest.members, ensemble.recipes, strict=True):
        # The path of local weights says nothing to another reader.
        settings = recipe.model_dump(mode="json", exclude={"labels", "weights"})
        lines = [f"- {key}: `{json.dumps(value)}`" for key, value in settings.items()]
        sections += [f"## Recipe of `{member.file}`", "\n".join(lines)]
    return "\n\n".join(sections) + "\n"


def _threshold_text(manifest: DetectorManifest) -> str:
    text = f"Marks are reported from a score of {manifest.threshold:.2f}, set on these predictions."
    if point := manifest.operating_point:
        text += (
            " With each fold judged by a threshold from the others, breast sensitivity is "
            f"{point.sensitivity:.1%} ({point.cancers} cancers) "
            f"and specificity {point.specificity:.1%}."
        )
    return text
