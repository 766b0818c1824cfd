"""A bundle's model card, written from what was measured."""

from collections.abc import Sequence
from pathlib import Path

from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.analysis.results import NOTICE
from cemnode.imaging.intensity import Intensity
from cemtrain.data.dataset import is_box
from cemtrain.data.provenance import ALL_OF_CDD_CESM
from cemtrain.evaluate.figures import headline_markdown
from cemtrain.evaluate.prediction_tables import TABLE_FILE
from cemtrain.export.ensemble import Ensemble, are_stand_ins
from cemtrain.export.retraining import retraining_commands
from cemtrain.export.validation import BORDERS_INHERITED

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
BY_INTENSITY = {
    Intensity.WINDOW: "Its contrast follows the image's display window, so its results do too.",
    Intensity.TEXTURE: "Its contrast follows the breast's fine texture, which the dose changes.",
}
OUTPUT_NAMES = {
    "low_energy": "check for LE images that are tagged as REC",
    "maps": "outlines",
    "descriptors": "lesion types",
}
WITHOUT_OUTPUT = {
    "low_energy": "It has no check for LE images that are tagged as REC, and would score them.",
    "maps": "It draws boxes and no outlines.",
    "descriptors": "It does not tell a mass from non-mass enhancement.",
}
BLIND_TO_LESIONS = (
    "It learned to ignore lesions. Extensive non-mass enhancement can still raise the grade, and "
    "a small, bright gland can pass for a lesion and be graded too low."
)


def model_card(
    manifest: DetectorManifest | BpeManifest,
    ensemble: Ensemble,
    folds: Sequence[Ensemble],
    out: Path,
    note: str = "",
) -> str:
    """The card of the bundle in `out`, in Markdown.

    `folds` gave the figures, and `note` is the exporter's own text.
    """
    sections = [f"# {manifest.name} {manifest.version}", f"{NOTICE} Licence: AGPL-3.0-or-later."]
    sections += ["## Data", *_data(manifest, ensemble)]
    sections += ["## Results", _method(manifest, ensemble, folds), *results(manifest), note]
    sections += ["## Limits", "\n".join(f"- {limit}" for limit in _limits(manifest, ensemble))]
    commands = retraining_commands(manifest, ensemble, folds, out)
    sections += ["## Commands", "In the bundle's folder:", f"```sh\n{commands}\n```"]
    return "\n\n".join(filter(None, sections)) + "\n"


def results(manifest: DetectorManifest | BpeManifest) -> list[str]:
    """The paragraphs of the card that hold figures."""
    figures = manifest.measured["out_of_fold"]
    paragraphs = [headline_markdown(figures)]
    if isinstance(manifest, BpeManifest):
        return [*paragraphs, _borders(manifest)]
    text = f"Marks are reported from a score of {manifest.threshold:g}, set on these predictions."
    if manifest.operating_point:
        text += " For the table, each fold was judged by a threshold from the others."
    paragraphs += [text, *threshold_doubts(manifest)]
    if (low := figures["mistagged_low_energy"])["images"]:
        paragraphs.append(
            f"Of {low['images']} held-out LE images tagged as REC, {low['refused']} were refused, "
            f"and {figures['refused_images']} of the {figures['images']} REC images."
        )
    return paragraphs


def remarks(manifest: DetectorManifest | BpeManifest, ensemble: Ensemble) -> list[str]:
    """What on the card the exporter must know before serving the bundle."""
    if isinstance(manifest, BpeManifest):
        return [_borders(manifest)]
    return [*threshold_doubts(manifest), *_missing_outputs(manifest, ensemble)]


def threshold_doubts(manifest: DetectorManifest | BpeManifest) -> list[str]:
    """A warning if a detector's threshold rests on too few cancers."""
    cancers = manifest.measured["out_of_fold"].get("malignant_breasts", ENOUGH_CANCERS)
    if cancers >= ENOUGH_CANCERS:
        return []
    return [
        f"The threshold rests on only {cancers} held-out cancers, and may miss many more than one "
        "in ten. Validate with more folds or more patients before serving it."
    ]


def _borders(manifest: BpeManifest) -> str:
    if not manifest.calibration:
        return "The grades are not calibrated, so rare ones may be given too seldom."
    if BORDERS_INHERITED in manifest.measured["out_of_fold"]:
        return (
            "The borders between grades are those of the bundle that was fine-tuned. New ones "
            "need every grade in two held-out folds or more."
        )
    return "Each fold was judged by borders between grades from the other folds."


def _missing_outputs(manifest: DetectorManifest, ensemble: Ensemble) -> list[str]:
    """A sentence on each optional output that the detector lacks, or has only by inheritance."""
    sentences = [text for output, text in WITHOUT_OUTPUT.items() if output not in manifest.outputs]
    cases = ensemble.learned_from()
    is_taught = {
        "low_energy": any(case.low_energy for case in ensemble.dataset.cases),
        "maps": any(not is_box(outline) for case in cases for outline in case.outlines),
        "descriptors": any(case.descriptors for case in cases),
    }
    for output, name in OUTPUT_NAMES.items():
        if output in manifest.outputs and not is_taught[output]:
            sentences.append(
                f"From the bundle that was fine-tuned it keeps the {name}, "
                "which this data set cannot measure."
            )
    return sentences


def _data(manifest: DetectorManifest | BpeManifest, ensemble: Ensemble) -> list[str]:
    cases = ensemble.learned_from()
    patients = len({case.patient for case in cases})
    fold = ensemble.held_out_fold
    unseen = "" if fold is None else f", and never saw fold {fold}"
    sentences = [f"The weights come from {len(cases)} views of {patients} patients{unseen}."]
    if manifest.task == "detection":
        cancers = [case for case in cases if case.pathology == "malignant"]
        sentences.append(
            f"{len(cancers)} of the views are malignant, and "
            f"{sum(case.is_located for case in cancers)} of those have a box or an outline."
        )
        is_tuned = ensemble.origins or any(run.record.started_from for run in ensemble.runs)
        if is_tuned and not all(case.is_located for case in cases):
            sentences.append("Where a lesion had none, the first weights' outline of it stood in.")
    sentences += [f"Fine-tuned from {each.name} {each.version}." for each in ensemble.origins]
    summary = " ".join([*dict.fromkeys(sentences), manifest.labels])
    if not ensemble.dataset.is_cut_out:
        return [CREDIT, summary]
    paragraphs = [
        f"A site's own data set, with the digest {ensemble.dataset.digest()[:16]}.",
        summary,
    ]
    if any(line.startswith(ALL_OF_CDD_CESM) for line in ensemble.seen):
        paragraphs.append(f"The first weights learned from: {CREDIT}")
    return paragraphs


def _method(
    manifest: DetectorManifest | BpeManifest, ensemble: Ensemble, folds: Sequence[Ensemble]
) -> str:
    scored = manifest.measured["scored_folds"]
    sentences = [
        f"Out-of-fold, on {manifest.measured['out_of_fold']['images']} images "
        f"(folds scored: {', '.join(map(str, scored))}).",
        "Each fold was scored by a run that never saw it.",
    ]
    if are_stand_ins(folds, ensemble):
        sentences.append(
            "Those runs are stand-ins: they were trained in another way than these weights, as the "
            "commands below show. The figures describe the stand-ins."
        )
    elif scored != [ensemble.held_out_fold]:
        sentences.append("The figures describe the recipe, not these weights.")
    if ensemble.held_out_fold is None:
        sentences.append("These weights saw every image, so nothing was measured on them.")
    sentences.append(
        "Intervals are 95%, and count the images of one patient as related. "
        f"`{TABLE_FILE}` has the predictions."
    )
    return " ".join(sentences)


def _limits(manifest: DetectorManifest | BpeManifest, ensemble: Ensemble) -> list[str]:
    is_stretched = manifest.geometry.kind == "breast_crop"
    shape = ", as a crop stretched to a fixed shape" if is_stretched else ""
    inputs = [
        f"It sees {' and '.join(manifest.channels)} only{shape}.",
        BY_INTENSITY[manifest.intensity],
    ]
    if ensemble.dataset.is_cut_out:
        limits = [*inputs, *SITE_LIMITS]
    else:
        limits = [*SHARED_LIMITS, *inputs, *LIMITS[manifest.task]]
    if isinstance(manifest, DetectorManifest):
        limits += _missing_outputs(manifest, ensemble)
    if manifest.task == "bpe" and any(recipe.augmentation.paste for recipe in ensemble.recipes):
        limits.append(BLIND_TO_LESIONS)
    return limits
