import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from cemnode.evaluation import agreement, roc
from cemnode.evaluation.accuracy import accuracy, accuracy_difference, confusion
from cemnode.evaluation.intervals import bootstrap, in_words, proportion


def covered(figures, truth):
    known = [figure["interval"] for figure in figures if figure["interval"]]
    return np.mean([low <= truth <= high for low, high in known])


def width(figure):
    return figure["interval"][1] - figure["interval"][0]


@pytest.mark.parametrize(("count", "total"), [(7, 7), (0, 3), (1, 1), (12, 40), (499, 500)])
def test_with_one_breast_per_patient_a_proportion_has_wilsons_interval(count, total):
    figure = proportion(np.arange(total) < count, np.arange(total))
    wilson = binomtest(count, total).proportion_ci(method="wilson")
    assert figure["interval"] == pytest.approx(list(wilson), abs=1e-4)


def test_small_counts_are_shown_and_never_look_certain():
    seven = np.arange(7)
    assert in_words(proportion([True] * 7, seven)) == "1.000 (0.646 to 1.000), 7 of 7"
    assert in_words(proportion([], [])) == "undefined"
    apart = roc.auroc_estimate(seven < 3, -seven.astype(float), seven)
    assert apart["value"] == 1 and apart["interval"][0] < 0.7
    assert agreement.estimate(agreement.kappa, seven % 3, seven % 3, seven)["interval"][0] < 0.7
    assert bootstrap(np.mean, [1.0] * 7) == {"value": 1, "interval": None}


def test_always_saying_minimal_is_never_near_perfect():
    truth = np.array([0] * 12 + [1, 2])
    series = truth, np.zeros_like(truth), np.arange(len(truth))
    assert agreement.estimate(agreement.balanced_accuracy, *series)["interval"][1] < 0.8
    assert agreement.estimate(agreement.kappa, *series)["value"] == 0


def test_a_patient_seen_four_times_counts_once():
    random = np.random.default_rng(0)
    truth = random.random(200) < 0.4
    scores = random.normal(truth)
    grades = random.integers(4, size=200)
    read = (grades + random.integers(-1, 2, size=200)).clip(0, 3)

    def widths(own):
        return [
            width(proportion(truth[own], own)),
            width(roc.auroc_estimate(truth[own], scores[own], own)),
            width(agreement.estimate(agreement.kappa, grades[own], read[own], own)),
        ]

    once = np.arange(200)
    assert widths(once.repeat(4)) == pytest.approx(widths(once), rel=0.1)


@pytest.mark.parametrize("size", [8, 40])
def test_intervals_cover_the_truth_when_a_patients_breasts_are_alike(size):
    random = np.random.default_rng(size)

    def figures(count):
        patients = np.arange(count).repeat(2)
        truth = patients % 2 == 0
        scores = 2 * truth + random.normal(size=count)[patients] + random.normal(0, 0.5, 2 * count)
        other = scores + random.normal(0, 0.7, 2 * count)
        grades = random.choice(4, count, p=[0.4, 0.35, 0.18, 0.07])[patients]
        slips = random.normal(0, 0.45, count)[patients] + random.normal(0, 0.2, 2 * count)
        read = np.rint(grades + slips).astype(int).clip(0, 3)
        worse = np.rint(grades + 1.5 * slips).astype(int).clip(0, 3)
        return [
            accuracy(truth, scores > 0.7, patients)["sensitivity"],
            accuracy_difference(truth, scores > 0.7, other > 1, patients)["sensitivity"],
            roc.auroc_estimate(truth, scores, patients),
            roc.auroc_difference(truth, scores, other, patients),
            agreement.estimate(agreement.kappa, grades, read, patients),
            agreement.estimate(agreement.balanced_accuracy, grades, read, patients),
            agreement.difference(agreement.kappa, grades, read, worse, patients),
        ]

    samples = zip(*(figures(size) for _ in range(100)), strict=True)
    shares = [covered(s, whole["value"]) for s, whole in zip(samples, figures(50_000), strict=True)]
    assert min(shares) >= 0.9


def test_the_table_and_the_curve():
    truth = np.array([1, 1, 1, 0, 0, 0, 0, 0], bool)
    scores = np.array([0.9, 0.6, 0.2, 0.6, 0.7, 0.1, 0.1, 0])
    assert list(confusion(truth, scores > 0.5).values()) == [2, 2, 3, 1]
    figures = accuracy(truth, scores > 0.5, np.arange(8))
    assert [(f["count"], f["total"]) for f in figures.values()] == [(2, 3), (3, 5), (2, 4), (3, 4)]
    expected = roc_curve(truth, scores, drop_intermediate=False)[:2]
    assert np.allclose(roc.curve(truth, scores), expected)
