from dataclasses import replace

import numpy as np
import pytest

from cemnode.analysis.findings import Proposals, suppress
from cemnode.analysis.findings.heat import HEAT_SHAPE, Heat
from cemnode.analysis.findings.outlines import MAP_SHAPE, longest_axis, trace

A, B = [0.1, 0.1, 0.4, 0.4], [0.6, 0.6, 0.9, 0.9]


def candidates(*pairs):
    boxes, scores = zip(*pairs, strict=True)
    return Proposals(np.array(boxes), np.array(scores), np.zeros(len(scores)))


def heat(boxes, scores):
    return Heat.of(boxes, scores).drawn()


def suppressed(passes):
    found = suppress(passes)
    return np.array([each.box for each in found]), [each.score for each in found]


def test_a_part_of_a_lesion_joins_it_and_a_distant_one_stays():
    boxes, scores = suppressed([candidates((A, 0.9), ([0.2, 0.2, 0.25, 0.25], 0.8), (B, 0.5))])
    assert boxes == pytest.approx(np.array([A, B]))
    assert scores == pytest.approx([0.9, 0.5])


def test_a_box_that_one_pass_of_two_sees_counts_half():
    boxes, scores = suppressed([candidates((A, 0.9), (B, 0.6)), candidates((B, 0.8))])
    assert boxes == pytest.approx(np.array([B, A]))
    assert scores == pytest.approx([0.7, 0.45])


def test_the_strongest_box_is_kept_however_weak():
    assert suppressed([candidates((A, 1e-4), (B, 1e-5))])[1] == pytest.approx([1e-4])


def test_heat_is_on_a_fixed_scale():
    strong, weak = (heat(np.array([A, A]), np.array([score, score])) for score in (0.9, 0.1))
    assert (strong.max(), weak.max()) == pytest.approx((0.9, 0.1), abs=0.01)
    peak = np.unravel_index(strong.argmax(), HEAT_SHAPE)
    assert np.add(peak, 0.5) / HEAT_SHAPE == pytest.approx([0.25, 0.25], abs=0.02)
    assert not heat(np.array([A]), np.array([0.001])).any()


def test_the_many_boxes_of_a_large_lesion_leave_a_small_one_its_heat():
    glow = heat(np.array([A] * 500 + [B]), np.array([0.9] * 500 + [0.5]))
    assert glow[HEAT_SHAPE[0] * 3 // 4, HEAT_SHAPE[1] * 3 // 4] == pytest.approx(0.5, abs=0.01)


def test_a_finding_has_the_outline_and_descriptors_of_its_own_lesion():
    y, x = (np.indices(MAP_SHAPE) + 0.5) / np.reshape(MAP_SHAPE, (2, 1, 1))
    discs = 0.9 * (np.hypot(x - 0.25, y - 0.25) < 0.15) + 0.1 * (np.hypot(x - 0.75, y - 0.75) < 0.1)
    proposals = replace(
        candidates((A, 0.9), (B, 0.1)),
        descriptors={"mass": np.array([0.8, 0.3])},
        outline_map=discs.astype(np.float32),
    )
    strong, faint = suppress([proposals])
    assert [each.descriptors["mass"] for each in (strong, faint)] == pytest.approx([0.8, 0.3])
    for finding, centre, radius in ((strong, 0.25, 0.15), (faint, 0.75, 0.1)):
        (polygon,) = finding.outline
        assert np.hypot(*(polygon - centre).T) == pytest.approx(radius, abs=0.01)


def test_an_outline_leaves_out_the_edge_of_a_neighbour_and_specks():
    plane = np.zeros((100, 100), np.float32)
    plane[40:60, 40:60] = 1
    plane[30:70, 63:90] = 1
    plane[37, 37] = 1
    (polygon,) = trace(plane, np.array([0.4, 0.4, 0.6, 0.6]))
    assert np.ptp(longest_axis([polygon]), axis=0) == pytest.approx(0.2, abs=0.01)
