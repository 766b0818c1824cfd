import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.analysis.geometry import Geometry, Pass
from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.frame import Frame, Orientation

PAPER = Geometry(kind="fixed_pixel", rows=570, columns=479)


def breast(rows, columns, spacing=(0.1, 0.1), transpose=False):
    return BreastCrop(None, Frame(0, 0, columns, rows, Orientation(transpose)), spacing)


@pytest.mark.parametrize(
    ("given_breast", "shape", "top"),
    [
        (breast(2000, 1000), (400, 200), 85),
        (breast(1000, 2000, transpose=True), (400, 200), 85),
        (breast(4000, 1000, (0.05, 0.1)), (400, 200), 85),
        (breast(3800, 1000), (570, 150), 0),  # too tall for the field: made smaller, never cut
    ],
)
def test_fixed_pixels_keep_the_breasts_size(given_breast, shape, top):
    placement = PAPER.place(given_breast, Pass())
    assert (placement.shape, placement.top) == (shape, top)


def test_fixed_pixels_need_a_pixel_spacing():
    with pytest.raises(UnusableImage, match="pixel spacing"):
        PAPER.place(breast(2000, 1000, None), Pass())


@given(
    st.sampled_from(["breast_crop", "fixed_pixel"]),
    st.integers(1000, 4000),
    st.booleans(),
    st.floats(0.5, 1),
)
def test_boxes_and_maps_come_back_to_where_the_pixels_were(kind, rows, flip, scale):
    geometry = Geometry(kind=kind, rows=570, columns=479)
    placement = geometry.place(breast(rows, 1200), Pass(flip=flip, scale=scale))
    planes = np.zeros((1, *placement.shape), np.uint8)
    planes[:, : placement.shape[0] // 4, : placement.shape[1] // 2] = 1
    padded = placement.pad(planes)
    ys, xs = np.nonzero(padded[0])
    box = np.array([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]) / ((479, 570) * 2)
    assert placement.boxes_to_frame(box)[0] == pytest.approx([0, 0, 0.5, 0.25], abs=0.02)
    back = placement.maps_to_frame(padded.repeat(2, 0).astype(np.float32), (48, 32))[..., 0]
    assert (back[1:11, :15].min(), back[14:].max(), back[:, 17:].max()) == (1, 0, 0)
