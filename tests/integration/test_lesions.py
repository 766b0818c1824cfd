"""Lesions at known places in the phantom, through the released models."""

from dataclasses import replace

import numpy as np
import pytest

from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import simulate_study
from cemnode.study.position import Position
from tests.support.images import REC, SMALL, changed, retaken, with_pixels

OPPOSITE = str.maketrans("APLRHF", "PARLFH")
QUADRANTS = {
    "upper outer": (-0.35, 0.35),
    "upper inner": (-0.35, -0.35),
    "lower outer": (0.35, 0.35),
    "lower inner": (0.35, -0.35),
    "central": (0, 0),
}


def breast(side, *lesions, seed=1):
    positions = Position(side, "CC"), Position(side, "MLO")
    return replace(SMALL, seed=seed, lesions=lesions, positions=positions, roles=(REC,))


def stored_as(image, transpose, mirror, upend):
    pixels = image.pixel_array[:: -1 if upend else 1, :: -1 if mirror else 1]
    across, down = image.PatientOrientation
    directions = [
        across.translate(OPPOSITE) if mirror else across,
        down.translate(OPPOSITE) if upend else down,
    ]
    if transpose:
        pixels = pixels.T
        directions.reverse()
    return with_pixels(image, pixels, PatientOrientation=directions)


@pytest.mark.parametrize("side", "LR")
@pytest.mark.parametrize("quadrant", QUADRANTS)
def test_a_mass_is_one_lesion_in_its_quadrant_however_it_is_stored(analyse, side, quadrant):
    height, outward = QUADRANTS[quadrant]
    seed = list(QUADRANTS).index(quadrant) + 5 * (side == "R")
    random = np.random.default_rng(seed)
    phantom = breast(side, Lesion(side, height=height, outward=outward), seed=seed)
    images = [stored_as(image, *random.integers(2, size=3)) for image in simulate_study(phantom)]
    result = analyse(*images).result
    (lesion,) = result.lesions
    assert (lesion.number, lesion.laterality, lesion.quadrant) == (1, side, quadrant)
    assert lesion.views == (f"{side} CC", f"{side} MLO")
    assert (lesion.depth, lesion.type) == ("middle", "mass")
    assert lesion.score == result.score == result.breasts[side].score
    assert result.breasts[side].lesion_count == 1
    assert [mark.lesion for view in result.views for mark in view.marks] == [1, 1]


def test_nipple_size_and_distance_are_those_of_the_phantom(analyse):
    phantom = breast("L", Lesion("L", height=0, outward=0))
    result = analyse(*simulate_study(phantom)).result
    (lesion,) = result.lesions
    distances = []
    sides = []
    for view, position in zip(result.views, phantom.positions, strict=True):
        nipple = np.multiply(phantom.anatomy(position).nipple, phantom.shape[::-1])
        assert np.hypot(*(view.nipple - nipple)) * 0.4 < 5
        corners = np.reshape(phantom.lesion_boxes(position), (2, 2))
        distances.append(np.hypot(*(corners.mean(axis=0) - nipple)) * 0.4)
        sides.append(np.diff(corners, axis=0).max() * 0.4)
        (mark,) = view.marks
        assert mark.diameter_mm == pytest.approx(
            np.hypot(*np.diff(mark.long_axis, axis=0)[0]) * 0.4, 0.01
        )
    assert lesion.nipple_distance_mm == pytest.approx(max(distances), abs=5)
    assert lesion.diameter_mm == pytest.approx(max(sides), rel=0.25)
    assert result.breasts["L"].extent_mm == lesion.diameter_mm


def test_delayed_views_and_retakes_show_the_same_lesion(analyse):
    cc, mlo = simulate_study(breast("L", Lesion("L")))
    retake = retaken(cc, 1, AcquisitionDateTime="20250101090440")
    delayed = retaken(cc, 2, AcquisitionDateTime="20250101091040")
    (lesion,) = analyse(cc, mlo, retake, delayed).result.lesions
    assert lesion.views == ("L CC", "L CC +1 min", "L CC +7 min", "L MLO")


def test_two_masses_are_two_lesions_and_span_more_than_either(analyse):
    near = Lesion("L", depth=0.78, height=0, outward=0, diameter_mm=22)
    far = Lesion("L", depth=0.22, height=-0.3, outward=0.3)
    result = analyse(*simulate_study(breast("L", near, far))).result
    assert {lesion.depth for lesion in result.lesions} == {"anterior", "posterior"}
    assert [len(lesion.views) for lesion in result.lesions] == [2, 2]
    assert result.lesions[0].score >= result.lesions[1].score
    assert result.breasts["L"].extent_mm > 80


def test_only_what_is_known_is_said(analyse):
    cc, mlo = simulate_study(breast("L", Lesion("L", height=-0.35, outward=0.35)))

    def lesion(*images):
        (only,) = analyse(*images).result.lesions
        return only

    assert (lesion(cc).quadrant, lesion(cc).half) == (None, "outer")
    assert (lesion(mlo).quadrant, lesion(mlo).half) == (None, None)
    unoriented = lesion(changed(cc, PatientOrientation=None), mlo)
    assert (unoriented.quadrant, unoriented.half, unoriented.depth) == (None, None, "middle")
    unspaced = lesion(*(changed(image, ImagerPixelSpacing=None) for image in (cc, mlo)))
    assert (unspaced.diameter_mm, unspaced.nipple_distance_mm) == (None, None)
