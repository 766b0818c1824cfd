"""Tell a mass from non-mass enhancement by a mark's outline, for detectors that do not tell it.

A mass scores high even when it is small, whereas non-mass enhancement needs a larger area for the
same score. `python -m benchmarks.lesions` fits the weights.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from cemnode.analysis.calibration import logistic, logit
from cemnode.analysis.findings.outlines import Outline

WEIGHTS = np.array([-1.01, 0.6, -3.2])  # of the `measurements`
SMALLEST_AREA = 1e-5  # of the breast's crop


def from_outline(outline: Outline, score: float, threshold: float) -> float:
    """From 0 (non-mass) to 1 (mass). `outline` is in frame coordinates."""
    return float(logistic(WEIGHTS @ measurements(outline, score, threshold)))


def measurements(outline: Outline, score: float, threshold: float) -> NDArray[np.float64]:
    """The log of the mark's area, its strength, and 1.

    Strength is the log odds above the threshold, which do not depend on how common cancer is.
    """
    area = sum(cv2.contourArea(polygon.astype(np.float32)) for polygon in outline)
    own, least = logit(np.clip([score, threshold], 0.01, 0.99))
    return np.array([np.log(max(area, SMALLEST_AREA)), own - least, 1])
