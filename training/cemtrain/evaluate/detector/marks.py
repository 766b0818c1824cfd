"""What the marks get right beyond the breast: further foci, outlines and descriptors.

Each measure takes detections grouped by patient, and gives NaN where it is undefined.
"""

import numpy as np

from cemtrain.data.dataset import Descriptor
from cemtrain.evaluate.detector.roc import Patients
from cemtrain.evaluate.predictions import MIN_IOU, Detection


def further_foci(patients: Patients) -> list[bool]:
    """For each cancer other than its image's largest, whether a mark finds it."""
    return [found for image in _malignant(patients) for found in image.marked_lesions[1:]]


def outline_dice(patients: Patients) -> float:
    """The mean over the malignant images in which a mark finds a cancer."""
    return _mean([image.dice for image in _malignant(patients) if not np.isnan(image.dice)])


def descriptor_accuracy(patients: Patients, name: Descriptor) -> float:
    """Balanced accuracy of the strongest finding on each image's largest lesion, at 0.5."""
    right: dict[bool, list[bool]] = {True: [], False: []}
    for image in (image for images in patients for image in images):
        if image.descriptors and len(image.lesions) and name in image.case.descriptors:
            truth = image.case.descriptors[name]
            for number in np.flatnonzero(image.overlaps[0] >= MIN_IOU)[:1]:
                right[truth].append((image.descriptors[number][name] >= 0.5) == truth)
    return (_mean(right[True]) + _mean(right[False])) / 2


def _malignant(patients: Patients) -> list[Detection]:
    return [image for images in patients for image in images if image.case.pathology == "malignant"]


def _mean(values: list[bool] | list[float]) -> float:
    return float(np.mean(values)) if values else np.nan
