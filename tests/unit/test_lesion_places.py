"""Points of a breast are projected into views, and the place that is reported must be theirs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.analysis.aggregate import is_asymmetric, study_bpe
from cemnode.analysis.lesions import describe
from cemnode.analysis.lesions.joining import join
from cemnode.analysis.lesions.sightings import Projection
from cemnode.analysis.results import Bpe, Finding
from cemnode.imaging.frame import Frame, Orientation
from cemnode.imaging.nipple import Nipple
from cemnode.study.position import Position

LENGTH = 120
AS_HUNG = Orientation()
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])

orientations = st.builds(Orientation, st.booleans(), st.booleans(), st.booleans())
points = st.tuples(st.floats(10, 110), st.floats(-60, 60), st.floats(-60, 60))  # back, out, up
grades = st.lists(st.floats(0.01, 1), min_size=4, max_size=4).map(
    lambda odds: Bpe.from_probabilities(np.divide(odds, sum(odds)))
)


def view(name, orientation=AS_HUNG, stated=None, tilt=0.0, certainty=1):
    size = (300, LENGTH) if orientation.transpose else (LENGTH, 300)
    nipple = Nipple(1, 0.5, certainty, tilt)
    return Projection(
        Position("L", name), Frame(7, 9, *size, orientation), nipple, (1, 1), True, stated
    )


def mark(projection, point, degrees, score=0.9):
    back, out, up = point
    angle = np.radians(degrees)
    across = out * np.cos(angle) + up * np.sin(angle)
    tilt = projection.nipple.tilt
    hung = back * np.cos(tilt) - across * np.sin(tilt), back * np.sin(tilt) + across * np.cos(tilt)
    outline = projection.frame.points_to_stored((1, 0.5) - (hung + 5 * SQUARE) / (LENGTH, 300))
    box = *outline.min(axis=0), *outline.max(axis=0)
    return Finding(box=box, score=score, reported=True, outline=[outline.tolist()])


def lesions(marks):
    joined = join(marks)
    labels = {each: str(each.position) for each in marks}
    return [describe(n, each, joined, labels) for n, each in enumerate(joined, 1)]


@given(points, st.floats(30, 60), st.booleans(), st.floats(0, 0.5), orientations, orientations)
def test_a_place_that_is_named_is_the_true_one(point, degrees, is_stated, tilt, first, second):
    cc = view("CC", first)
    mlo = view("MLO", second, degrees if is_stated else None, tilt)
    back, out, up = point
    for lesion in lesions({cc: [mark(cc, point, 0)], mlo: [mark(mlo, point, degrees)]}):
        halves = {"upper" if up > 0 else "lower", "outer" if out > 0 else "inner"}
        if lesion.quadrant == "central":
            assert abs(out) <= 15
            assert np.hypot(out, up) < 60
        else:
            assert set((lesion.quadrant or lesion.half or "").split()) <= halves
        if "L CC" in lesion.views:
            assert lesion.depth in (
                None,
                ["anterior", "middle", "posterior"][int(3 * back / LENGTH)],
            )
        assert lesion.nipple_distance_mm <= np.linalg.norm(point) + 0.5
        assert lesion.diameter_mm == 14


def test_an_outer_lesion_that_shows_above_the_nipple_on_mlo_can_be_lower():
    cc = view("CC")
    mlo = view("MLO", stated=45)
    point = 80, 42, -35
    (lesion,) = lesions({cc: [mark(cc, point, 0)], mlo: [mark(mlo, point, 45)]})
    assert lesion.quadrant == "lower outer"


def test_a_lateral_view_tells_the_height_alone():
    ml = view("ML")
    (lesion,) = lesions({ml: [mark(ml, (50, 30, -30), 90)]})
    assert (lesion.quadrant, lesion.half) == (None, "lower")


def test_lesions_that_could_be_paired_the_other_way_round_get_no_quadrant():
    cc = view("CC")
    mlo = view("MLO", stated=45)
    both = (60, 30, 30), (60, -30, -30)
    found = lesions({cc: [mark(cc, p, 0) for p in both], mlo: [mark(mlo, p, 45) for p in both]})
    assert [lesion.quadrant for lesion in found] == [None, None]


def test_without_a_nipple_marks_are_joined_but_not_placed():
    views = {view("CC", certainty=0.1): 0, view("MLO", certainty=0.1): 45}
    (lesion,) = lesions({v: [mark(v, (60, 30, 30), degrees)] for v, degrees in views.items()})
    assert {lesion.quadrant, lesion.half, lesion.depth, lesion.nipple_distance_mm} == {None}


def test_a_spot_view_is_neither_joined_nor_placed():
    cc = view("CC")
    spot = replace(cc, position=Position("L", "CC", ("spot compression",)))
    point = 60, 30, 30
    whole, alone = lesions({cc: [mark(cc, point, 0)], spot: [mark(spot, point, 0, score=0.5)]})
    assert (whole.half, alone.half, alone.depth) == ("outer", None, None)


@given(st.lists(st.tuples(st.integers(0, 2), points, st.floats(0.2, 1)), max_size=8))
def test_every_mark_is_in_one_lesion_which_has_each_view_once(drawn):
    views = view("CC"), view("CC"), view("MLO")
    marks = {each: [] for each in views}
    for number, point, score in drawn:
        marks[views[number]].append(mark(views[number], point, 45 * (number == 2), score))
    joined = join(marks)
    assert sum(len(each.marks) for lesion in joined for each in lesion) == len(drawn)
    assert all(len({each.projection for each in lesion}) == len(lesion) for lesion in joined)
    scores = [lesion[0].score for lesion in joined]
    assert scores == sorted(scores, reverse=True)


@given(grades, grades)
def test_a_study_has_the_grade_of_one_of_its_breasts(right, left):
    assert study_bpe([right, left]).level in (right.level, left.level)


@pytest.mark.parametrize(
    ("right", "left", "expected"),
    [
        ([0.55, 0.45, 0, 0], [0.45, 0.55, 0, 0], False),
        ([0.9, 0.1, 0, 0], [0, 0.8, 0.2, 0], True),
        ([0.1, 0.8, 0.1, 0], [0, 0, 0.3, 0.7], True),
    ],
)
def test_only_a_whole_grade_between_the_sides_is_asymmetry(right, left, expected):
    assert is_asymmetric([Bpe.from_probabilities(each) for each in (right, left)]) is expected
