import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.analysis.calibration import logistic, logit
from cemnode.analysis.findings.fusion import fuse
from cemnode.analysis.manifest import Fusion

FUSION = Fusion(other_views=0.5)


def fused_logits(sides, *views):
    scores = [logistic(np.array(view, float)) for view in views]
    return [logit(view).round(6).tolist() for view in fuse(FUSION, sides, scores)]


def test_worked_by_hand():
    # Left moves halfway to its mean of 2. Right has one view, and stays.
    assert fused_logits("LLR", [3, 0], [1], [-2]) == [[2.5, -0.5], [1.5], [-2]]


def test_a_view_alone_keeps_its_scores():
    assert fused_logits("L", [3, 0]) == [[3, 0]]


def test_a_view_without_scores_is_no_evidence():
    assert fused_logits("LLR", [3], [], []) == [[3], [], []]


@given(st.lists(st.tuples(st.sampled_from("LR"), st.floats(-8, 8)), min_size=1, max_size=6))
def test_the_order_of_arrival_does_not_matter(views):
    def run(ordered):
        return fused_logits([side for side, _ in ordered], *([peak] for _, peak in ordered))

    assert np.array(run(views[::-1])[::-1]) == pytest.approx(np.array(run(views)), abs=1e-5)


@given(*[st.lists(st.floats(-8, 8), max_size=3)] * 2)
def test_the_other_breast_has_no_say(left, right):
    sides = "L" * len(left) + "R" * len(right)
    together = fused_logits(sides, *([peak] for peak in left + right))
    assert together[: len(left)] == fused_logits("L" * len(left), *([peak] for peak in left))
