"""Refuse recombined images unlike any the models saw: their low scores would mean nothing."""

import numpy as np

from cemnode.errors import UnusableImage
from cemnode.imaging.breast import BreastCrop

# In brackets, the extreme among the 812 public recombined images.
MAX_FILL = 0.985  # share of the crop that is breast (0.93)
MAX_SATURATED = 0.33  # share of the breast at its brightest grey (0.17)
MIN_SPREAD = 16  # grey levels from the 1st to the 99th percentile (36)


def check_recombined(breast: BreastCrop) -> None:
    step = max(1, max(breast.pixels.shape) // 256)
    sample = breast.pixels[::step, ::step]
    tissue = sample[sample > 0]
    if tissue.size > MAX_FILL * sample.size:
        raise UnusableImage("no breast outline can be told from the background")
    darkest, brightest = np.percentile(tissue, [1, 99])
    if brightest - darkest < MIN_SPREAD:
        raise UnusableImage("the breast is flat or blank under the image's window")
    if (tissue >= brightest - 1).mean() > MAX_SATURATED:
        raise UnusableImage("the breast is saturated under the image's window")
