import numpy as np
import pytest

from cemnode.reports.render.drawing import BLUE, OPACITY, RED, VIOLET

# Viénot, Brettel and Mollon 1999, on linear RGB.
DICHROMATS = {
    "protanope": [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    "deuteranope": [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
}


@pytest.mark.parametrize("reader", DICHROMATS)
def test_heat_over_tissue_has_a_hue_for_colour_blind_readers(reader):
    def blueness(colour):
        shown = (OPACITY * np.array(colour) + (1 - OPACITY) * 70) / 255
        yellow, _, blue = 255 * (DICHROMATS[reader] @ shown**2.2).clip(0) ** (1 / 2.2)
        return blue - yellow

    assert blueness(RED) < -30 < 30 < min(blueness(BLUE), blueness(VIOLET))
