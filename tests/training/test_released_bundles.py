"""The released detector's settings and card follow from its table of predictions."""

from dataclasses import replace

import numpy as np
import pytest

from cemnode.analysis.models import Models
from cemtrain.data.cdd_cesm import TABLES, import_cdd_cesm
from cemtrain.evaluate.detector import roc
from cemtrain.evaluate.prediction_tables import TABLE_FILE, detections_from_table
from cemtrain.evaluate.predictions import fused
from cemtrain.export import model_card
from cemtrain.export.validation import DetectorValidation

PARTNERS = 10  # other patients' breasts of each kind, for every cancer


@pytest.fixture(scope="module")
def validation(shared, tmp_path_factory):
    labels = TABLES / "folds.csv", TABLES / "bpe-model-labelled.csv"
    dataset, _ = import_cdd_cesm(shared / "cdd-cesm", tmp_path_factory.mktemp("public"), *labels)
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
