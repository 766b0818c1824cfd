"""Evaluate runs as the bundle would perform that `export` makes of them."""

from collections.abc import Sequence

from cemnode.analysis.manifest import DetectorManifest
from cemtrain.data.dataset import CaseSet
from cemtrain.engine.run import Run
from cemtrain.evaluate import inference
from cemtrain.evaluate.bpe import stress as bpe_stress
from cemtrain.evaluate.detector import stress as detector_stress
from cemtrain.evaluate.report import Evaluation
from cemtrain.export.ensemble import PLAIN_SERVING, Ensemble, Serving
from cemtrain.export.validation import BpeValidation, DetectorValidation

METHOD = "Each fold was scored by runs that never saw it; suspicion scores are not calibrated."


def of_runs(
    dataset: CaseSet, runs: Sequence[Run], serving: Serving = PLAIN_SERVING, stress: bool = False
) -> Evaluation:
    """Score each run on the fold that it held out. `stress` adds the disturbed images."""
    ensembles = Ensemble.by_fold(runs, dataset)
    folds = [ensemble.held_out() for ensemble in ensembles]
    draft = ensembles[0].draft_manifest(serving)
    tables = {}
    if isinstance(draft, DetectorManifest):
        detector = DetectorValidation(draft, inference.out_of_fold(draft, folds, inference.detect))
        if stress:
            tables["stress"] = detector_stress.under_stress(draft, folds, detector.judge)
        return Evaluation(METHOD, detector.detections, [], tables)
    raw = inference.out_of_fold(draft, folds, inference.grade)
    classifier = BpeValidation(draft, raw, serving.calibrate_grades)
    if stress:
        tables["stress"] = bpe_stress.under_stress(classifier.manifest(), folds)
    return Evaluation(METHOD, [], classifier.gradings, tables)
