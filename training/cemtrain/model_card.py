"""A bundle's model card, written from what was measured."""

from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import NOTICE
from cemtrain.ensemble import Ensemble
from cemtrain.figures import headline_markdown
from cemtrain.provenance import ALL_OF_CDD_CESM
from cemtrain.retraining import retraining_commands

CREDIT = (
    "Khaled R., Helal M., Alfarghaly O., Mokhtar O., Elkorany A., El Kassas H., Fahmy A., "
    "*Categorized Digital Database for Low energy and Subtracted Contrast Enhanced Spectral "
    "Mammography images* (CDD-CESM), The Cancer Imaging Archive, 2021, doi:10.7937/29kw-ae92, "
    "licensed CC BY 4.0. Pathology and outlines are the work of its radiologists."
)
ENOUGH_CANCERS = 30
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
        "The training grades are skewed low, very few are marked, and lesions probably raise them.",
    ),
}
SITE_LIMITS = (
    "It was measured on the data it was developed with, and on no other site's.",
    "Its figures are only as good as its labels, and a score is not a patient's risk.",
)
BLIND_TO_LESIONS = (
    "It learned to ignore lesions. Extensive non-mass enhancement can still raise the grade, and "
    "a small, bright gland can pass for a lesion and be graded too low."
)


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
        *_sources(ensemble),
        f"The weights come from {len(cases)} views of {patients} patients"
        + ("." if fold is None else f", and never saw fold {fold}.")
        + f" {manifest.labels}",
        "## Results",
        f"Out-of-fold, on {results['images']} images (folds scored: {scored}). Each fold was "
        "scored by a run of this recipe that never saw it. "
        + "The figures describe the recipe, not these weights. " * (scored != str(fold))
        + "These weights saw every image, so nothing was measured on them. " * (fold is None)
        + "Intervals are 95%, from resampling patients.",
        headline_markdown(results),
    ]
    if isinstance(manifest, DetectorManifest):
        sections += _detector_notes(manifest)
    elif manifest.calibration:
        sections.append("Each fold was judged by borders between grades from the other folds.")
    stretched = ", as a crop stretched to a fixed shape" * (manifest.geometry.kind == "breast_crop")
    sees = f"It sees {' and '.join(manifest.channels)} only{stretched}."
    limits = [*SHARED_LIMITS, sees, *LIMITS[manifest.task]]
    if ensemble.dataset.is_cut_out:
        limits = [sees, *SITE_LIMITS]
    if manifest.task == "bpe" and any(recipe.augmentation.paste for recipe in ensemble.recipes):
        limits.append(BLIND_TO_LESIONS)
    sections += ["## Limits", "\n".join(f"- {limit}" for limit in limits)]
    sections += ["## Commands", f"```sh\n{retraining_commands(manifest, ensemble)}\n```"]
    return "\n\n".join(sections) + "\n"


def _sources(ensemble: Ensemble) -> list[str]:
    if not ensemble.dataset.is_cut_out:
        return [CREDIT]
    lines = [f"A site's own data set, with the digest {ensemble.dataset.digest()[:16]}."]
    lines += [f"Fine-tuned from {origin.name} {origin.version}." for origin in ensemble.origins]
    has_public = any(line.startswith(ALL_OF_CDD_CESM) for line in ensemble.seen)
    return [" ".join(dict.fromkeys(lines)), *[f"That learned from: {CREDIT}"] * has_public]


def threshold_doubts(manifest: DetectorManifest | BpeManifest) -> list[str]:
    cancers = manifest.measured["out_of_fold"].get("malignant_breasts", ENOUGH_CANCERS)
    doubt = (
        f"The threshold rests on only {cancers} held-out cancers, and may miss many more than one "
        "in ten. Validate with more folds or more patients before serving it."
    )
    return [doubt] * (cancers < ENOUGH_CANCERS)


def _detector_notes(manifest: DetectorManifest) -> list[str]:
    text = f"Marks are reported from a score of {manifest.threshold:.2f}, set on these predictions."
    if point := manifest.operating_point:
        text += (
            " With each fold judged by a threshold from the others, breast sensitivity is "
            f"{point.sensitivity:.1%} ({point.cancers} cancers) "
            f"and specificity {point.specificity:.1%}."
        )
    notes = [text, *threshold_doubts(manifest)]
    if manifest.fusion.other_breast:
        notes.append(
            "A suspicious breast lowers the scores of the other one. That helps where most cancers "
            "are one-sided, and can hide a faint second cancer."
        )
    results = manifest.measured["out_of_fold"]
    if (low := results["mistagged_low_energy"])["images"]:
        notes.append(
            f"Of {low['images']} held-out LE images tagged as REC, {low['refused']} were refused, "
            f"and {results['refused_images']} of the {results['images']} REC images."
        )
    return notes
