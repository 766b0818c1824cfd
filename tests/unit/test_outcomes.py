"""Which exam an outcome counts for."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.evaluation.exams import Breast, Exam
from cemnode.evaluation.outcomes import Fit, KeptOutcome, Matcher, Window, with_outcomes
from cemnode.evaluation.sheets.diagnoses import Diagnosis

WINDOW = Window(before=90, after=365, follow_up=330)
ASSESSED = {"L": Breast(0.1, 0, 0, 0)}
OTHER_SIDE = {"R": ASSESSED["L"]}


def day(number):
    return date(2025, 1, 1) + timedelta(days=number)


def exam(number, patient_id="007", **fields):
    usual = {"study_uid": str(number), "accession": f"0{number}", "breasts": ASSESSED}
    return Exam(patient_id=patient_id, day=day(number), **usual | fields)


def outcome(number=None, diagnosis=Diagnosis.MALIGNANT, patient_id="7", **fields):
    return KeptOutcome(
        patient_id, "L", diagnosis, None if number is None else day(number), **fields
    )


def follow_up(number, diagnosis=Diagnosis.NORMAL, **fields):
    return outcome(number, diagnosis, is_follow_up=True, **fields)


@pytest.mark.parametrize(
    ("exams", "row", "fit", "uid"),
    [
        ([exam(0)], outcome(), Fit.ONE, "0"),
        ([exam(0)], outcome(365), Fit.ONE, "0"),
        ([exam(0)], outcome(-90), Fit.ONE, "0"),
        ([exam(0)], outcome(366), Fit.OUTSIDE_WINDOW, None),
        ([exam(0)], outcome(-91), Fit.OUTSIDE_WINDOW, None),
        ([exam(0)], outcome(0, patient_id="70"), Fit.NO_PATIENT, None),
        ([exam(0), exam(400)], outcome(410), Fit.ONE, "400"),
        ([exam(0), exam(400)], outcome(), Fit.SEVERAL, None),
        ([exam(0), exam(60)], outcome(50), Fit.NEAREST, "0"),
        ([exam(0), exam(60)], outcome(60), Fit.NEAREST, "60"),
        ([exam(0), exam(60)], outcome(-5), Fit.NEAREST, "0"),
        ([exam(0), exam(0, study_uid="b")], outcome(5), Fit.SEVERAL, None),
        ([exam(0, breasts={}), exam(0, study_uid="b")], outcome(5), Fit.NEAREST, "b"),
        ([exam(0), exam(7, breasts={})], outcome(7), Fit.NEAREST, "0"),
        ([exam(0), exam(7, breasts=OTHER_SIDE)], outcome(9), Fit.NEAREST, "0"),
        ([exam(0), exam(0, study_uid="b", breasts=OTHER_SIDE)], outcome(), Fit.ONE, "0"),
        ([exam(0), exam(300, breasts={})], outcome(305), Fit.NEAREST, "300"),
        ([exam(1), exam(400)], outcome(900, accession="1"), Fit.ONE, "1"),
        ([exam(1), exam(400)], outcome(410, study_date=day(1)), Fit.ONE, "1"),
        ([exam(1), exam(400)], outcome(study_uid="400"), Fit.ONE, "400"),
        ([exam(1), exam(2, "8")], outcome(5, accession="02"), Fit.NOT_NAMED, None),
        ([exam(0), exam(1, "7")], outcome(5), Fit.SEVERAL_PATIENTS, None),
        ([exam(0), exam(1, "7")], outcome(5, is_verbatim=True), Fit.ONE, "1"),
        ([exam(0, issuer="a"), exam(1, issuer="b")], outcome(5), Fit.SEVERAL_PATIENTS, None),
        ([exam(0)], follow_up(180), Fit.TOO_EARLY, None),
        ([exam(0)], follow_up(180, accession="00"), Fit.TOO_EARLY, None),
        ([exam(0)], follow_up(0), Fit.TOO_EARLY, None),
        ([exam(0)], follow_up(0, may_be_study_date=True), Fit.ONE, "0"),
        ([exam(0)], follow_up(2000), Fit.ONE, "0"),
        ([exam(0), exam(365)], follow_up(365), Fit.ONE, "0"),
        ([exam(0)], follow_up(180, Diagnosis.MALIGNANT), Fit.ONE, "0"),
        ([exam(0)], follow_up(700, Diagnosis.MALIGNANT), Fit.OUTSIDE_WINDOW, None),
    ],
)
def test_the_exam_that_a_row_counts_for(exams, row, fit, uid):
    found, matched = Matcher(exams, WINDOW).match(row)
    assert (found, matched and matched.study_uid) == (fit, uid)


@given(st.lists(st.sampled_from(Diagnosis), max_size=4))
def test_a_cancer_wins_and_what_is_not_known_is_never_negative(diagnoses):
    rows = [outcome(5, diagnosis) for diagnosis in diagnoses]
    mine, other = with_outcomes([exam(0), exam(1, "8")], rows, WINDOW)
    assert not other.outcomes
    assert "R" not in mine.outcomes
    if Diagnosis.MALIGNANT in diagnoses:
        assert mine.outcomes["L"] == "malignant"
    elif Diagnosis.INCONCLUSIVE in diagnoses or not diagnoses:
        assert not mine.outcomes
    else:
        assert mine.outcomes["L"] == ("normal" if set(diagnoses) == {"normal"} else "benign")


@pytest.mark.parametrize(
    ("cancer", "expected"),
    [
        (outcome(190), [None, "malignant"]),
        (outcome(accession="180"), [None, "malignant"]),
        (outcome(), [None, None]),
        (outcome(190, accession="of the laboratory"), [None, None]),
        (outcome(400), ["normal", "malignant"]),
    ],
)
def test_a_breast_with_a_cancer_is_negative_at_no_exam_of_the_year_before(cancer, expected):
    after_treatment = follow_up(500)
    exams = with_outcomes([exam(0), exam(180)], [cancer, after_treatment], WINDOW)
    assert [each.outcomes.get("L") for each in exams] == expected


@pytest.mark.parametrize(("biopsy", "expected"), [(-150, None), (-400, "normal")])
def test_a_breast_under_treatment_is_not_negative_by_a_later_follow_up(biopsy, expected):
    (during,) = with_outcomes([exam(0)], [outcome(biopsy), follow_up(400)], WINDOW)
    assert during.outcomes.get("L") == expected
