import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.imaging.breast import BASELINE_GREY, BreastCrop, find_breast
from cemnode.imaging.frame import Frame, Orientation
from cemnode.imaging.raster import Raster, percentile
from cemnode.imaging.shrinking import filled_cells, resize_by_area

orientations = st.builds(Orientation, st.booleans(), st.booleans(), st.booleans())


@st.composite
def frames_with_box(draw):
    left, top, width, height = (draw(st.integers(1, 60)) for _ in range(4))
    x0, y0 = draw(st.integers(left, left + width - 1)), draw(st.integers(top, top + height - 1))
    x1, y1 = draw(st.integers(x0 + 1, left + width)), draw(st.integers(y0 + 1, top + height))
    return Frame(left, top, width, height, draw(orientations)), (x0, y0, x1, y1)


def box_of(mask):
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, np.uint8))
    return np.array([x, y, x + width, y + height]) / (mask.shape[::-1] * 2)


@given(frames_with_box(), st.integers(1, 3), st.integers(1, 3))
def test_a_box_seen_in_network_input_maps_back_to_its_stored_pixels(case, taller, wider):
    frame, (x0, y0, x1, y1) = case
    stored = np.zeros((130, 130), np.uint8)
    stored[y0:y1, x0:x1] = 255
    rows, columns = frame.orientation.apply(frame.crop(stored)).shape
    seen = box_of(frame.resize(frame.crop(stored), (rows * taller, columns * wider)) > 127)
    assert frame.boxes_to_stored(seen)[0] == pytest.approx([x0, y0, x1, y1], abs=1e-9)
    assert frame.boxes_from_stored([x0, y0, x1, y1])[0] == pytest.approx(seen, abs=1e-9)


def half_disc(length=150, strength=40):
    y, x = np.mgrid[:300, :260]
    picture = np.where(np.hypot(x / length, (y - 150) / 120) < 1, 60, 0).astype(np.uint8)
    picture[100:120, 40:70] += strength
    return picture


@given(orientations, st.integers(90, 220), st.integers(0, 900), st.integers(0, 900))
def test_the_found_frame_maps_a_spot_back_wherever_the_breast_lies(turn, length, below, beside):
    stored = np.ascontiguousarray(turn.undo(np.pad(half_disc(length), ((0, below), (0, beside)))))
    if (stored > 0).mean() < 0.025:
        stored = np.ascontiguousarray(turn.undo(half_disc(length)))
    breast = find_breast(Raster.from_picture(stored), turn)
    seen = box_of(breast.frame.orientation.apply(breast.pixels) > BASELINE_GREY)
    assert breast.frame.orientation == turn
    expected = box_of(stored > 60) * (stored.shape[::-1] * 2)
    assert breast.frame.boxes_to_stored(seen)[0] == pytest.approx(expected, abs=1e-9)


@given(orientations, st.integers(200, 300), st.integers(200, 260), st.integers(40, 200))
def test_a_sketch_shows_what_the_exact_resize_does(turn, rows, columns, side):
    pixels = cv2.GaussianBlur(half_disc()[:rows, :columns], (0, 0), 5)
    breast = BreastCrop(pixels, Frame(0, 0, columns, rows, turn))
    sketch, exact = (draw((side, side // 2)) for draw in (breast.sketched, breast.resized))
    assert np.abs(sketch.astype(int) - exact).max() <= 10  # the edge rises 5 levels a pixel


@pytest.mark.parametrize("strength", [10, 40, 160])
def test_enhancement_keeps_its_strength(strength):
    breast = find_breast(Raster.from_picture(half_disc(strength=strength)))
    assert breast.pixels.max() == BASELINE_GREY + strength


@pytest.mark.parametrize(
    ("directions", "side", "expected"),
    [
        (("A", "FR"), "L", Orientation()),
        (("A", "R"), "L", Orientation()),
        (("P", "FL"), "R", Orientation(mirror=True)),
        (("P", "L"), "R", Orientation(mirror=True)),
        (("A", "R"), "R", Orientation(upend=True)),
        (("P", "HL"), "L", Orientation(mirror=True, upend=True)),
        (("FR", "A"), "L", Orientation(transpose=True)),
        (("L", "F"), "L", None),
        ((), "L", None),
    ],
)
def test_patient_orientation(directions, side, expected):
    assert Orientation.from_dicom(directions, side) == expected


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 20), st.integers(1, 20))
def test_a_resize_in_two_steps_is_that_of_opencv(rows, columns, low, narrow):
    picture = np.random.default_rng(0).integers(0, 256, (rows, columns), np.uint8)
    for pixels, tolerance in ((picture, 1), (picture.astype(np.float32), 1e-3)):
        expected = cv2.resize(pixels, (narrow, low), interpolation=cv2.INTER_AREA)
        np.testing.assert_allclose(resize_by_area(pixels, (low, narrow)), expected, atol=tolerance)


@given(st.integers(20, 90), st.integers(20, 90), st.integers(1, 20), st.integers(1, 20))
def test_a_cell_is_filled_unless_it_touches_black(rows, columns, low, narrow):
    picture = np.random.default_rng(0).integers(0, 30, (rows, columns), np.uint8)
    black = cv2.resize(np.float32(picture == 0), (narrow, low), interpolation=cv2.INTER_AREA)
    np.testing.assert_equal(filled_cells(picture, (low, narrow)), black == 0)


@given(st.lists(st.integers(-50, 50), min_size=1), st.floats(0, 100))
def test_a_percentile_is_that_of_numpy(values, percent):
    expected = np.percentile(values, percent)
    assert percentile(np.float32(values), percent) == pytest.approx(expected, abs=1e-4)
