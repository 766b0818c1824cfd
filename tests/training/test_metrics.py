from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import auc, cohen_kappa_score, recall_score, roc_curve

from cemnode.analysis.calibration import GradeCalibration
from cemnode.analysis.results import Bpe
from cemtrain.data.dataset import Case
from cemtrain.data.lesions import merge_outlines
from cemtrain.errors import DataError
from cemtrain.evaluate.bpe import metrics
from cemtrain.evaluate.bpe.readers import between_readers
from cemtrain.evaluate.bpe.study_rules import compare_rules
from cemtrain.evaluate.detector import at_threshold, marks
from cemtrain.evaluate.detector.froc import Froc, mean_iou
from cemtrain.evaluate.detector.roc import (
    auroc,
    auroc_against_benign,
    breast_scores,
    sensitivity,
    sensitivity_at,
    specificity_at_target,
)
from cemtrain.evaluate.predictions import Detection, Grading
from cemtrain.export.calibration import (
    calibrate_scores,
    calibrated_by_other_folds,
    operating_point,
    thresholds_from_other_folds,
)
from cemtrain.pages import as_text

quadratic_kappa = metrics.MEASURES["kappa"]
within_one_grade = metrics.MEASURES["within_one_grade"]
SHAPE = (100, 100)
CANCER, ELSEWHERE = [0, 0, 10, 10], [50, 50, 60, 60]


def case(patient, pathology="normal", readings=(), fold=0, outlines=()):
    return Case.model_construct(
        patient=patient,
        side="L",
        biopsied=True,
        pathology=pathology,
        bpe_readings=list(readings),
        fold=fold,
        outlines=list(outlines),
    )


def grading(readings, predicted, patient=1):
    """`predicted` is a grade, four probabilities, or None for a refusal."""
    if isinstance(predicted, int):
        predicted = np.eye(4)[predicted]
    bpe = None if predicted is None else Bpe.from_probabilities(predicted)
    return Grading(case(patient, readings=readings), bpe)


def corners(box):
    x0, y0, x1, y1 = box
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def detection(patient, pathology, *found, outlined=True, fold=0):
    outlines = [corners(CANCER)] if pathology != "normal" and outlined else []
    boxes = np.reshape([box for box, _ in found], (-1, 4))
    scores = np.array([score for _, score in found])
    return Detection(case(patient, pathology, fold=fold, outlines=outlines), SHAPE, boxes, scores)


def test_auroc_is_per_breast_and_a_refused_image_is_a_miss():
    images = [
        detection(1, "normal", (ELSEWHERE, 0.9)),  # the other view of this breast is malignant
        detection(1, "malignant", (CANCER, 0.1)),
        detection(2, "malignant"),
        detection(3, "benign", (ELSEWHERE, 0.5)),
        detection(4, "normal", (ELSEWHERE, 0.2)),
    ]
    assert auroc([images]) == 0.5
    images[-1] = detection(4, "normal", (ELSEWHERE, 0.95))
    assert (auroc([images]), auroc_against_benign([images])) == (0.25, 0.5)


def test_further_foci_and_dice_count_marks_only():
    focus, missed = [80, 80, 86, 86], [0, 80, 5, 85]
    boxed = case(1, "malignant", outlines=map(corners, (focus, CANCER, missed)))
    truth = case(1, "malignant", outlines=[[*each, each[0]] for each in boxed.outlines])
    boxes = np.array([CANCER, focus, missed], float)
    outlines = [[np.array(corners(box))] for box in ([0, 0, 10, 5], focus, missed)]
    scores = np.array([0.9, 0.6, 0.2])
    image = Detection(truth, SHAPE, boxes, scores, outlines=outlines, threshold=0.5)
    assert marks.further_foci([[image]]) == [True, False]
    # The marks cover half of the cancer's 100 pixels and the focus's 36, and not the last 25.
    assert marks.outline_dice([[image]]) == pytest.approx(2 * 86 / (86 + 161), abs=0.01)
    assert np.isnan(marks.outline_dice([[replace(image, threshold=0.95)]]))
    assert np.isnan(marks.outline_dice([[replace(image, case=boxed)]]))


def test_aufroc_worked_by_hand():
    images = [
        detection(1, "malignant", (CANCER, 0.9), (CANCER, 0.85)),  # the second box is neither
        detection(2, "malignant", ([0, 0, 10, 1], 0.7)),  # IoU 0.1 exactly
        detection(3, "malignant", ([0, 0, 3, 3], 0.6), (CANCER, 0.3)),  # IoU 0.09 is false
        detection(4, "malignant"),
        detection(5, "benign", (CANCER, 0.8)),
        detection(6, "malignant", (CANCER, 0.99), outlined=False),  # left out
        *(detection(n, "normal", (ELSEWHERE, 0.1)) for n in range(7, 12)),
    ]
    # Ten images allow three false positives: 0.8, 0.6 and 0.1, behind 1, 2 and 3 cancers.
    froc = Froc.of([images])
    assert froc.area() == pytest.approx((1 + 2 + 3) / 4 / 3)
    assert Froc.of([images], min_iou=0.5).area() == pytest.approx(1 / 4)
    sensitivity, shares = froc.composition()
    assert sensitivity == pytest.approx([1 / 4, 2 / 4, 3 / 4])
    assert shares == pytest.approx(np.array([[1, 0, 0], [2 / 3, 1 / 3, 0], [3 / 5, 1 / 5, 1 / 5]]))
    # The fourth cancer is never found. Without it, all are found after two false positives.
    assert np.isnan(froc.false_positives_at_target())
    assert Froc.of([images[:3] + images[4:]]).false_positives_at_target() == pytest.approx(2 / 9)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9)), max_size=30))
def test_specificity_at_90_equals_scikit_learn(breasts):
    truth, scores = zip(*breasts, (True, 5), (False, 5), strict=True)
    images = [
        detection(n, "malignant" if cancer else "normal", (CANCER, score / 10))
        for n, (cancer, score) in enumerate(zip(truth, scores, strict=True))
    ]
    false_rate, true_rate, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert specificity_at_target([images]) == pytest.approx(1 - false_rate[true_rate >= 0.9][0])
    assert auroc([images, images]) == pytest.approx(auc(false_rate, true_rate))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=30))
def test_kappa_equals_scikit_learn(pairs):
    pairs = [*pairs, (0, 1), (3, 3)]
    gradings = [grading([truth], grade) for truth, grade in pairs]
    expected = cohen_kappa_score(*zip(*pairs, strict=True), labels=range(4), weights="quadratic")
    assert quadratic_kappa([gradings]) == pytest.approx(expected)
    truth, grades = np.array(pairs).T
    recall = recall_score(truth, grades, labels=np.unique(truth), average="macro")
    assert metrics.MEASURES["balanced_accuracy"]([gradings]) == pytest.approx(recall)
    measured = {key: measure([gradings]) for key, measure in metrics.MEASURES_BY_LESION.items()}
    assert measured["low_against_high"] == np.mean((truth > 1) == (grades > 1))
    assert measured["high_sensitivity"] == np.mean(grades[truth > 1] > 1)
    assert measured["high_specificity"] == np.mean(grades[truth < 2] < 2)


def test_centre_of_gravity_and_auc_worked_by_hand():
    images = [
        grading([0, 1, 2], [0.1, 0.2, 0.3, 0.4]),  # 1/3 against 2/3
        grading([3], [0, 0, 0.6, 0.4]),  # 1 against 0.8
        grading([0], [0.9, 0.1, 0, 0]),  # 0 against 1/30
        grading([1], None),  # as far as it could be
    ]
    assert metrics.MEASURES["mae"]([images]) == pytest.approx((1 / 3 + 0.2 + 1 / 30 + 2 / 3) / 4)
    # The only moderate image, at 0.3, is above one of the other three.
    assert metrics.one_vs_rest_auc(2)([images]) == pytest.approx(1 / 3)


def test_calibration_lifts_a_timid_classifier_and_never_uses_the_judged_fold():
    random = np.random.default_rng(0)
    truth = random.choice(4, 400, p=[0.5, 0.3, 0.15, 0.05])
    means = 0.05 + 0.25 * truth + random.uniform(0, 0.2, 400)  # ordered, and all too low
    images = [
        Grading(case(n, readings=[int(t)], fold=n % 4), Bpe.from_probabilities([1 - m, m, 0, 0]))
        for n, (t, m) in enumerate(zip(truth, means, strict=True))
    ]
    calibrated = calibrated_by_other_folds(images)
    assert quadratic_kappa([images]) < 0.5 < 0.95 < quadratic_kappa([calibrated])
    relabelled = [g if g.case.fold else replace(g, case=case(0, readings=[3])) for g in images]
    assert [g.bpe for g in calibrated_by_other_folds(relabelled)[::4]] == [
        g.bpe for g in calibrated[::4]
    ]
    with pytest.raises(DataError, match="every grade in two"):
        calibrated_by_other_folds(images[::4])


@given(st.floats(0, 3))
def test_the_calibrated_level_changes_at_the_borders(mean):
    borders = (0.4, 1.1, 1.9)
    assume(min(abs(mean - border) for border in borders) > 1e-4)
    probabilities = GradeCalibration(borders=borders, spread=0.4).apply(
        [1 - mean / 3, 0, 0, mean / 3]
    )
    assert Bpe.from_probabilities(probabilities).grade == np.searchsorted(borders, mean)


def read_by(patient, **grades):
    return case(patient, readings=grades.values()).model_copy(update={"bpe_readers": list(grades)})


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2), max_size=20), st.randoms())
@settings(max_examples=10, deadline=None)
def test_kappa_between_readers_follows_their_names_in_any_order(pairs, random):
    pairs = [*pairs, (0, 1), (3, 3)]
    cases = []
    for patient, (shared, own) in enumerate(pairs):
        readings = [("Ann", shared), ("Bo", shared), ("Cy", own)]
        random.shuffle(readings)
        cases.append(read_by(patient, **dict(readings)))
    table = between_readers([*cases, read_by(99, Cy=2)])
    kappas = {name: row["Cohen's kappa"]["value"] for name, row in table.items()}
    expected = cohen_kappa_score(*zip(*pairs, strict=True))
    assert kappas == pytest.approx(
        {
            "Ann and Bo": 1,
            "Ann and Cy": expected,
            "Bo and Cy": expected,
            "Mean over pairs": (1 + 2 * expected) / 3,
        },
        abs=1e-4,
    )
    assert table["Ann and Bo"]["Cohen's kappa"]["interval"][0] < 1


def test_readers_who_share_only_some_images_are_compared_on_those():
    cases = [read_by(n, Ann=n % 4, **{"Bo" if n < 5 else "Cy": n % 4}) for n in range(12)]
    images = {name: row["Images"] for name, row in between_readers(cases).items()}
    assert images == {"Ann and Bo": 5, "Ann and Cy": 7, "Mean over pairs": 12}


def test_seven_marked_cancers_and_a_constant_grader_get_honest_intervals():
    images = [replace(detection(n, "malignant", (CANCER, 0.9)), threshold=0.5) for n in range(7)]
    assert as_text(sensitivity.estimate(images)) == "1.000 (0.646 to 1.000), 7 of 7"
    images += [detection(n, "normal", (CANCER, 0.1)) for n in range(7, 12)]
    assert as_text(sensitivity_at(0.744).estimate(images)) == "1.000 (0.646 to 1.000), 7 of 7"
    assert as_text(specificity_at_target.estimate(images)) == "1.000 (0.566 to 1.000), 5 of 5"
    always_minimal = [grading([3 * (n == 0)], 0, patient=n) for n in range(12)]
    figure = metrics.MEASURES["balanced_accuracy"].estimate(always_minimal)
    assert figure["value"] == 0.5
    assert figure["interval"][1] < 0.95


def test_the_errors_listed_are_those_at_the_threshold():
    images = [
        detection(1, "malignant", (CANCER, 0.51)),
        detection(2, "malignant", (CANCER, 0.49)),
        detection(3, "malignant", (CANCER, 0.2), outlined=False),
        detection(4, "malignant"),
        detection(5, "malignant", (ELSEWHERE, 0.9)),
        detection(6, "malignant", (ELSEWHERE, 0.9), outlined=False),
        detection(7, "benign", (CANCER, 0.6), (ELSEWHERE, 0.55)),
        detection(8, "normal", (ELSEWHERE, 0.49)),
    ]
    images = [replace(image, threshold=0.5) for image in images]

    def patients(errors):
        return [views[0].case.patient for views in errors(images)]

    assert patients(at_threshold.unmarked_cancers) == [4, 3, 2]
    assert patients(at_threshold.marked_elsewhere) == [5]
    assert patients(at_threshold.falsely_marked) == [7]
    table = at_threshold.as_reported(images)
    assert table["Threshold"]["Value"] == "0.5"
    assert table["False marks per image"]["Value"]["value"] == 3 / 6


def test_the_radiologists_points_and_the_models_at_their_specificity():
    breasts = [("malignant", 5, 0.9), ("malignant", 4, 0.7), ("malignant", 3, 0.1)]
    breasts += [("benign", 4, 0.8), ("normal", 1, 0.2), ("malignant", 0, 0.05)]
    images = []
    for patient, (pathology, birads, score) in enumerate(breasts):
        image = detection(patient, pathology, (CANCER, score))
        images.append(replace(image, case=image.case.model_copy(update={"birads": birads})))
    table = at_threshold.radiologists(images)
    points = [[cell["value"] for cell in row.values()] for row in table.values()]
    expected = [[1, 1 / 2, 2 / 3], [2 / 3, 1 / 2, 2 / 3], [1 / 3, 1, 1 / 3]]
    assert np.array(points) == pytest.approx(np.array(expected), abs=1e-4)


def test_mean_iou_is_of_the_strongest_box_that_finds_each_cancer():
    images = [
        detection(1, "malignant", (ELSEWHERE, 0.9), ([0, 0, 10, 5], 0.8), (CANCER, 0.7)),
        detection(2, "malignant", (CANCER, 0.1)),
        detection(3, "malignant", (ELSEWHERE, 0.9)),
        detection(4, "benign", (CANCER, 0.9)),
    ]
    assert mean_iou([images]) == 0.75


def test_study_rules_are_scored_against_all_readings_of_the_group():
    views = [(1, 0), (1, 0), (1, 3), (2, 3), (2, 3)]
    rules = compare_rules([grading([3 * (p - 1)], grade, p) for p, grade in views])
    assert rules["Most common view grade"]["Kappa per study"] == 1
    assert rules["Highest view"]["Kappa per breast"] == 0


def test_ties_go_up_and_a_refused_image_is_never_within_one_grade():
    assert case(1, readings=[0, 2, 1]).bpe_consensus == 2
    assert case(1, readings=[0, 0, 3]).bpe_consensus == 0
    assert within_one_grade([[grading([1], g) for g in (2, None)]]) == 0.5


def test_outlines_merge_until_stable():
    def square(x, y):
        return [(x, y), (x + 10, y + 10)]

    # The third is far from both of the first two, and near the box that they make together.
    outlines = [square(0, 0), square(14, 14), [(26, 0), (30, 2)], square(35, 0)]
    boxes = [lesion.box.tolist() for lesion in merge_outlines(outlines, (100, 100))]
    assert boxes == [[0, 0, 30, 24], [35, 0, 45, 10]]


def test_the_threshold_marks_nine_cancers_in_ten_and_intervals_hold_the_value():
    random = np.random.default_rng(0)
    images = [
        detection(
            n,
            "malignant" if n % 2 else "normal",
            (CANCER, random.beta(2 + 3 * (n % 2), 4)),
            fold=n % 5,
        )
        for n in range(200)
    ]
    calibration, threshold = calibrate_scores(images)
    truth, scores = breast_scores([images])
    assert (calibration.apply(scores)[truth] >= threshold).mean() == 0.9
    assert calibration.apply(scores).mean() == pytest.approx(0.5, abs=0.01)
    thresholds = thresholds_from_other_folds(images)
    judged = [replace(image, threshold=thresholds[image.case.fold]) for image in images]
    assert operating_point(judged).sensitivity == pytest.approx(0.9, abs=0.05)
    assert thresholds_from_other_folds([image for image in images if image.case.fold == 0]) == {}
    assert operating_point(images) is None
    figure = auroc.estimate(images[:40])
    assert figure["interval"][0] < figure["value"] < figure["interval"][1]


def test_cancers_that_the_node_refuses_are_misses_and_leave_the_threshold_alone():
    images = [
        detection(n, "malignant" if n % 2 else "normal", (CANCER, 0.2 + n % 2 / 2), fold=n // 10)
        for n in range(20)
    ]
    refused = [Detection.refused(case(20 + n, "malignant", fold=n % 2), SHAPE) for n in range(5)]
    assert calibrate_scores(images + refused) == calibrate_scores(images)
    assert thresholds_from_other_folds(images + refused) == pytest.approx({0: 0.7, 1: 0.7})
    point = operating_point([replace(each, threshold=0.7) for each in images + refused])
    assert (point.sensitivity, point.specificity) == (round(10 / 15, 4), 1)
