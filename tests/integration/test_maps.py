import numpy as np
import pytest

from cemnode.api import CemnodeError, maps
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import Phantom, simulate_study, write_study
from cemnode.study.position import Position
from tests.support.images import LE, REC


def test_the_malignant_map_peaks_on_the_lesion_in_the_stored_matrix(tmp_path):
    position = Position("R", "MLO")  # a right breast is mirrored for the networks
    lesions = (Lesion("R", 30, height=0.4),)
    phantom = Phantom(1, "mild", lesions, positions=(position,), roles=(REC,), shape=(712, 600))
    write_study(simulate_study(phantom), tmp_path / "a")
    plain = Phantom(2, positions=(position,), roles=(LE,), shape=(356, 300))
    write_study(simulate_study(plain), tmp_path / "b")

    analysed, skipped = maps(tmp_path)
    assert (skipped.result.status, skipped.views) == ("skipped", [])
    (view,) = analysed.views
    assert view.result == analysed.result.views[0]
    assert view.bpe.shape == (*view.picture.shape, 4) == (*view.benign.shape, 4)
    row, column = np.unravel_index(view.malignant.argmax(), view.malignant.shape)
    left, top, right, bottom = view.box
    ((x0, y0, x1, y1),) = phantom.lesion_boxes(position)
    assert x0 < left + (right - left) * column / view.picture.shape[1] < x1
    assert y0 < top + (bottom - top) * row / view.picture.shape[0] < y1
    assert view.picture[row, column] > np.median(view.picture[view.picture > 0]) + 20


def test_a_folder_without_a_study_is_an_error(tmp_path):
    with pytest.raises(CemnodeError, match="no DICOM study"):
        list(maps(tmp_path))
