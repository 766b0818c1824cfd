"""Evaluate runs as the bundle would perform that `export` makes of them."""

from collections.abc import Sequence
from dataclasses import replace

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemnode.evaluation.roc import target_threshold
from cemtrain.data.dataset import CaseSet
from cemtrain.engine.run import Run
from cemtrain.evaluate import inference
from cemtrain.evaluate.bpe import stress as bpe_stress
from cemtrain.evaluate.detector import stress as detector_stress
from cemtrain.evaluate.predictions import Detection
from cemtrain.evaluate.report import Evaluation
from cemtrain.export.calibration import assessed_breasts
from cemtrain.export.ensemble import PLAIN_SERVING, Ensemble, Serving
from cemtrain.export.validation import BpeValidation, DetectorValidation

METHOD = "Each fold was scored by runs that never saw it."
RAW_SCORES = "Scores and thresholds are not calibrated yet, so `export` will state other numbers."
OTHER_FOLDS = "Each fold is judged by the threshold that marks 90% of the other folds' cancers."
OWN_FOLD = (
    "The threshold was set on these very cancers, as `export` would set it, so a sensitivity of "
    "90% or more is no finding. Hold out two folds or more to measure it."
)


def of_runs(
    dataset: CaseSet, runs: Sequence[Run], serving: Serving = PLAIN_SERVING, stress: bool = False
) -> Evaluation:
    """Score each run on the fold that it held out. `stress` adds the disturbed images."""
    ensembles = Ensemble.by_fold(runs, dataset)
    draft = ensembles[0].draft_manifest(serving)
    if isinstance(draft, DetectorManifest):
        return _of_detectors(draft, ensembles, stress)
    return _of_classifiers(draft, ensembles, serving, stress)


def _of_detectors(
    draft: DetectorManifest, ensembles: Sequence[Ensemble], stress: bool
) -> Evaluation:
    detector = _validated(draft, ensembles)
    truth, scores = assessed_breasts(detector.detections)
    is_judged_by_others = any(each.threshold is not None for each in detector.detections)
    sentences = [METHOD, RAW_SCORES]
    own_threshold = None
    if is_judged_by_others:
        sentences.append(OTHER_FOLDS)
    elif truth.any():
        own_threshold = target_threshold(truth, scores)
        sentences.append(OWN_FOLD)

    def judge(raw: Sequence[Detection]) -> list[Detection]:
        judged = detector.judge(raw)
        if is_judged_by_others:
            return judged
        return [replace(each, threshold=own_threshold) for each in judged]

    tables = {}
    if stress:
        folds = [ensemble.held_out() for ensemble in ensembles]
        tables["stress"] = detector_stress.under_stress(draft, folds, judge)
    members = _members(draft, ensembles) if len(ensembles[0].runs) > 1 else {}
    return Evaluation(" ".join(sentences), judge(detector.raw), [], tables, members)


def _members(draft: DetectorManifest, ensembles: Sequence[Ensemble]) -> dict[str, list[Detection]]:
    """What each member finds by itself, named by its place and the folder of its first run."""
    members = {}
    for number, first in enumerate(ensembles[0].runs, 1):
        alike = [next(run for run in e.runs if run.method == first.method) for e in ensembles]
        alone = [Ensemble([run], ensembles[0].dataset) for run in alike]
        members[f"{number}: {first.folder.name}"] = _validated(draft, alone).detections
    return members


def _validated(draft: DetectorManifest, ensembles: Sequence[Ensemble]) -> DetectorValidation:
    folds = [ensemble.held_out() for ensemble in ensembles]
    return DetectorValidation(draft, inference.out_of_fold(draft, folds, inference.detect))


def _of_classifiers(
    draft: BpeManifest, ensembles: Sequence[Ensemble], serving: Serving, stress: bool
) -> Evaluation:
    folds = {ensemble.held_out_fold: ensemble.held_out() for ensemble in ensembles}
    raw = inference.out_of_fold(draft, list(folds.values()), inference.grade)
    inherited = ensembles[0].inherited_borders(serving)
    classifier = BpeValidation(draft, raw, bool(serving.calibrate_grades), inherited)
    tables = {}
    if stress:
        tables["stress"] = bpe_stress.under_stress(classifier.manifest(), list(folds.values()))
    bundles = {number: Bundle(draft, fold.weights) for number, fold in folds.items()}
    return Evaluation(
        METHOD, [], classifier.gradings, tables, classifier=lambda case: bundles[case.fold]
    )
