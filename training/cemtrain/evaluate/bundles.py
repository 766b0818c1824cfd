"""Evaluate finished bundles on the patients that they never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cemnode.analysis.bundle import Bundle, released_bundle
from cemnode.analysis.manifest import DetectorManifest
from cemnode.analysis.models import Models
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.provenance import SEEN_FILE, seen_by, unseen
from cemtrain.errors import DataError
from cemtrain.evaluate import inference, through_dicom
from cemtrain.evaluate.bpe import metrics
from cemtrain.evaluate.detector import at_threshold
from cemtrain.evaluate.detector.summary import MEASURES, MEASURES_OF_MARKS
from cemtrain.evaluate.figures import TITLES
from cemtrain.evaluate.measures import compare_paired
from cemtrain.evaluate.predictions import Detection, Grading, fused
from cemtrain.evaluate.report import Evaluation
from cemtrain.pages import Table

TASKS = {"detection": "detector", "bpe": "bpe"}  # each with its key under `[models]`
COMPARED = ("breast_auroc", "auroc_against_benign", "aufroc_0.3")
COMPARED_MARKS = ("further_foci_marked", "outline_dice")


def of_bundles(
    dataset: CaseSet, fold: int | None, named: dict[str, Path], against: Path | None = None
) -> Evaluation:
    """`named` holds `[models]` settings; without any, both released bundles are scored."""
    if against and len(named) != 1:
        raise DataError("--against compares with one bundle: give either --detector or --bpe")
    keys = list(named or TASKS.values())
    settings = [named, {key: located(against, key) for key in named}] if against else [named]
    models = [Models.read(each.get("detector"), each.get("bpe")) for each in settings]
    bundles = [_bundle(each, key) for each in models for key in keys]
    cases, method = _unseen_by(bundles, dataset.cases if fold is None else dataset.fold(fold))

    own = Evaluation(method, *_predict(dataset, cases, models[0], named, keys), {})
    if not (own.labelled_detections or own.labelled_gradings):
        raise DataError("none of these views has the labels and channels that the bundle needs")
    members = _members(models[0].detector, dataset, cases) if own.labelled_detections else {}
    own = replace(own, members=members, classifier=lambda _: models[0].classifier)
    if not against:
        return own
    other = Evaluation(method, *_predict(dataset, cases, models[1], settings[1], keys), {})
    if own.detections:
        comparison = compare_detectors(own.labelled_detections, other.labelled_detections)
    else:
        comparison = compare_classifiers(own.labelled_gradings, other.labelled_gradings)
    return replace(own, tables={"comparison": comparison}, against=other)


def compare_detectors(own: Sequence[Detection], other: Sequence[Detection]) -> Table:
    """Each measure of both detectors on the cases that both have, and their difference."""
    known = MEASURES | MEASURES_OF_MARKS
    measures = {TITLES[key]: known[key] for key in COMPARED + COMPARED_MARKS}
    return compare_paired(own, other, at_threshold.MEASURES_OF_ERRORS | measures)


def compare_classifiers(own: Sequence[Grading], other: Sequence[Grading]) -> Table:
    """The same for two BPE classifiers, on the images without cancer."""
    measures = {TITLES[f"{key}_non_malignant"]: each for key, each in metrics.MEASURES.items()}
    return compare_paired(metrics.without_cancer(own), other, measures)


def located(path: Path, key: str) -> Path:
    """The folder of a bundle, where the word `released` stands for the released one."""
    return released_bundle(key) if path == Path("released") else path


def detect_as_served(
    bundle: Bundle[DetectorManifest], dataset: CaseSet, cases: Sequence[Case]
) -> list[Detection]:
    """The detections of the cases, calibrated and fused as in the node."""
    manifest = bundle.manifest
    calibrated = [
        replace(each, scores=manifest.calibration.apply(each.scores), threshold=manifest.threshold)
        for each in inference.each_of(bundle, dataset, cases, inference.detect)
    ]
    return fused(manifest.fusion, calibrated)


def _unseen_by(bundles: Sequence[Bundle], offered: list[Case]) -> tuple[list[Case], str]:
    """The cases of patients whom no bundle learned from, and the report's words on that."""
    names = ", ".join(f"{each.manifest.name} {each.manifest.version}" for each in bundles)
    sentences = [f"Scored: {names}. The node's own code cut out and analysed the views."]
    cases = offered
    for bundle in bundles:
        name = bundle.manifest.name
        if not (seen := seen_by(bundle, offered)):
            sentences.append(f"{name} does not say which patients it learned from.")
        if not (cases := unseen(cases, seen)):
            raise DataError(
                f"{name} learned from these patients, so its score would flatter; "
                f"if its weights are your own, give it an empty {SEEN_FILE}"
            )
    if left_out := len(offered) - len(cases):
        sentences.append(f"{left_out} views of patients seen in training were left out.")
    return cases, " ".join(sentences)


def _members(
    bundle: Bundle[DetectorManifest], dataset: CaseSet, cases: Sequence[Case]
) -> dict[str, list[Detection]]:
    """What each member of an ensemble finds by itself; empty for a single network."""
    if len(bundle.weights) == 1:
        return {}
    return {
        member.file: detect_as_served(Bundle(bundle.manifest, [weights]), dataset, cases)
        for member, weights in zip(bundle.manifest.members, bundle.weights, strict=True)
    }


def _bundle(models: Models, key: str) -> Bundle:
    return models.detector if key == "detector" else models.classifier


def _predict(
    dataset: CaseSet,
    cases: Sequence[Case],
    models: Models,
    named: Mapping[str, Path],
    keys: Sequence[str],
) -> tuple[list[Detection], list[Grading]]:
    """A site's pictures are the node's own cut of DICOM. Others are turned into DICOM first."""
    if not dataset.is_cut_out:
        detections, gradings = through_dicom.predict(dataset, cases, models, named)
        return detections if "detector" in keys else [], gradings if "bpe" in keys else []
    detections = []
    gradings = []
    if "detector" in keys:
        detections = detect_as_served(models.detector, dataset, cases)
    if "bpe" in keys:
        gradings = inference.each_of(models.classifier, dataset, cases, inference.grade)
    return detections, gradings
