import pytest

from cemnode.analysis.results import (
    BPE_LEVELS,
    Bpe,
    BreastResult,
    Finding,
    Lesion,
    StudyResult,
    ViewResult,
)
from cemnode.reports.wording import bpe_summary, headline, in_brief, lesion_summary

BARE = Lesion(number=2, laterality="R", score=0.3, views=("R CC",))
MARK = Finding(box=(0, 0, 9, 9), score=0.3, reported=True)


def graded(level):
    return Bpe.from_probabilities([each == level for each in BPE_LEVELS])


def result_with(marks, breast=None, **fields):
    uids = {"recombined_uid": "1", "low_energy_uid": None, "high_energy_uid": None}
    bpe = graded("mild")
    view = ViewResult(
        label="R CC", laterality="R", view="CC", modifiers=(), bpe=bpe, findings=marks, **uids
    )
    fields = {"breasts": {"R": BreastResult(score=0.3, bpe=bpe, **breast or {})}} | fields
    return StudyResult(
        study_instance_uid="1", status="complete", reasons=(), views=(view,), **fields
    )


def test_a_lesion_reads_as_in_a_radiologists_report():
    lesion = Lesion(
        number=1,
        laterality="L",
        score=0.931,
        views=("L CC", "L MLO"),
        type="mass",
        diameter_mm=29.2,
        quadrant="upper outer",
        depth="middle",
        nipple_distance_mm=65,
    )
    assert lesion_summary(lesion) == (
        "Lesion 1, left, upper outer, middle depth, 65 mm from the nipple: "
        "enhancing mass, 29 mm, on CC and MLO. Suspicion 0.93."
    )


@pytest.mark.parametrize(
    ("known", "words"),
    [
        ({}, "right: enhancement, on CC"),
        ({"half": "inner", "type": "non-mass"}, "right, inner half: non-mass enhancement, on CC"),
        ({"nipple_distance_mm": 0}, "right, 0 mm from the nipple: enhancement, on CC"),
        (
            {"views": ("R CC", "R CC +7 min", "R MLO")},
            "right: enhancement, on CC, CC +7 min and MLO",
        ),
    ],
)
def test_what_is_not_known_of_a_lesion_is_left_unsaid(known, words):
    assert lesion_summary(BARE.model_copy(update=known)) == f"Lesion 2, {words}. Suspicion 0.30."


def test_the_headline_counts_lesions_and_gives_their_extent_and_the_exam_score():
    breast = {"lesion_count": 2, "extent_mm": 54.2}
    result = result_with([MARK] * 3, breast, score=0.3, lesions=(BARE,), missing_views=("L CC",))
    assert in_brief(result)[:2] == [
        "INCOMPLETE. Right breast: 2 suspicious lesions spanning 54 mm on R CC; "
        "suspicion score 0.30. Left breast: NOT ASSESSED. Exam score 0.30 (assessed views only).",
        lesion_summary(BARE),
    ]


def test_marks_that_were_stored_without_lesions_are_still_told():
    assert "Right breast: 2 suspicious marks on R CC" in headline(result_with([MARK] * 2))


@pytest.mark.parametrize(
    ("levels", "is_asymmetric", "words"),
    [
        ({"R": "mild", "L": "mild"}, False, "BPE mild in both breasts."),
        ({"L": "mild"}, False, "BPE mild on the left."),
        ({"R": "mild", "L": "minimal"}, False, "BPE mild on the right, minimal on the left."),
        (
            {"R": "mild", "L": "marked"},
            True,
            "BPE asymmetric: mild on the right, marked on the left. "
            "Detection is less reliable at moderate or marked BPE.",
        ),
    ],
)
def test_bpe_is_told_by_breast_and_asymmetric_only_for_a_real_gap(levels, is_asymmetric, words):
    breasts = {side: BreastResult(score=0, bpe=graded(level)) for side, level in levels.items()}
    result = result_with([], breasts=breasts, bpe=graded("moderate"), bpe_asymmetric=is_asymmetric)
    assert bpe_summary(result) == words
