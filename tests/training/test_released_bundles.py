"""The released detector's settings and card follow from its table of predictions."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import lesions
from cemnode.analysis.findings import mass_score
from cemnode.analysis.models import Models
from cemtrain.data.cdd_cesm import TABLES, import_cdd_cesm
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.prediction_tables import TABLE_FILE, detections_from_table
from cemtrain.evaluate.predictions import fused
from cemtrain.export import model_card
from cemtrain.export.validation import DetectorValidation

PARTNERS = 10  # other patients' breasts of each kind, for every cancer


@pytest.fixture(scope="module")
def dataset(shared, tmp_path_factory):
    labels = TABLES / "folds.csv", TABLES / "bpe-model-labelled.csv"
    return import_cdd_cesm(shared / "cdd-cesm", tmp_path_factory.mktemp("public"), *labels)[0]


@pytest.fixture(scope="module")
def validation(dataset):
    bundle = Models.read().detector
    table = (bundle.folder / TABLE_FILE).read_text()
    return DetectorValidation(bundle.manifest, detections_from_table(table, dataset))


def test_the_manifest_and_card_are_worked_out_from_the_predictions(validation):
    bundle = Models.read().detector
    stated = bundle.manifest.measured["out_of_fold"]
    figures = validation.figures()
    assert figures["images"] == 812
    # The LE pictures are not in the table.
    assert figures | {"mistagged_low_energy": stated["mistagged_low_energy"]} == stated
    assert validation.manifest(of_stand_ins=True) == bundle.manifest
    assert "\n\n".join(model_card.results(bundle.manifest)) in bundle.card()


def test_cancers_are_marked_as_often_beside_a_cancer_as_beside_a_healthy_breast(validation):
    thresholds = {each.case.fold: each.threshold for each in validation.detections}
    breasts = roc.breasts_of([validation.raw])
    cancers = [b for b in breasts if any(view.case.pathology == "malignant" for view in b)]
    healthy = [b for b in breasts if all(view.case.pathology == "normal" for view in b)]
    random = np.random.default_rng(0)

    def is_marked(cancer, partner):
        own = cancer[0].case
        place = {"patient": own.patient, "side": "R" if own.side == "L" else "L"}
        beside = [replace(view, case=view.case.model_copy(update=place)) for view in partner]
        views = fused(validation.draft.fusion, cancer + beside)[: len(cancer)]
        return max(view.score for view in views) >= thresholds[own.fold]

    def sensitivity(partners):
        marked = []
        for cancer in cancers:
            others = [b for b in partners if b[0].case.patient != cancer[0].case.patient]
            marked += [is_marked(cancer, others[n]) for n in random.choice(len(others), PARTNERS)]
        return np.mean(marked)

    assert len(cancers) == 147
    assert sensitivity(cancers) == sensitivity(healthy) > 0.85


def test_real_marks_are_joined_and_typed_as_the_manual_says(dataset, shared):
    views = lesions.marked_views(dataset, shared / "cdd-cesm" / "original-sizes.csv")
    figures = {name: np.mean(values) for name, values in lesions.figures(views).items()}
    assert figures["Its strongest marks are joined"] >= 0.9
    assert figures["Other patients', a third or more apart, are joined"] <= 0.2
    assert figures['"mass" is right'] >= 0.8
    tuning = [view for view in views if view.case.fold in lesions.FOLDS["Folds 1 to 3"]]
    assert lesions.mass_weights(tuning) == pytest.approx(mass_score.WEIGHTS, abs=0.05)
