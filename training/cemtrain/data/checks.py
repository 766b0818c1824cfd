"""Faults of a data set that would flatter whatever is trained on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.stats import fisher_exact

from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.samples import NetworkInput
from cemtrain.errors import DataError
from cemtrain.progress import for_each

THUMBNAIL = (48, 64)
SAME_IMAGE_CORRELATION = 0.65  # of fine detail; different public images stay below 0.3
TELLING_GAP = 0.25  # in the share of a label, between views with and without LE
TELLING_P = 0.001
MAX_NAMED = 10


def check(dataset: CaseSet, recipe: NetworkInput | None = None) -> None:
    """Raise `DataError` if the folds leak, or the channels that `recipe` takes do."""
    _refuse([*patients_in_two_folds(dataset.cases), *images_in_two_folds(dataset)])
    if recipe:
        check_channels(dataset, recipe)


def check_channels(dataset: CaseSet, recipe: NetworkInput) -> None:
    """Raise `DataError` if `recipe` takes LE where having it gives the label away."""
    if recipe.needs_low_energy and not recipe.paired_only:
        _refuse(label_leaks(dataset.cases))


def _refuse(faults: list[str]) -> None:
    if faults:
        more = [f"and {len(faults) - MAX_NAMED} more"] if len(faults) > MAX_NAMED else []
        raise DataError("\n  ".join(["this data set would leak:", *faults[:MAX_NAMED], *more]))


def patients_in_two_folds(cases: Sequence[Case]) -> Iterator[str]:
    """A sentence for each such patient."""
    folds = defaultdict(set)
    for case in cases:
        folds[case.patient].add(case.fold)
    for patient, own in folds.items():
        if len(own) > 1:
            yield f"patient {patient} is in the folds {' and '.join(map(str, sorted(own)))}"


def images_in_two_folds(dataset: CaseSet) -> Iterator[str]:
    """A sentence for each such image, also under another window or size, or mirrored."""
    cases = [case for case in dataset.cases if not case.is_refused]
    details = np.array(for_each(cases, lambda case: _detail(dataset, case), "Checking"))
    for start in range(0, len(cases), 1000):
        alike = details[start : start + 1000] @ details.T > SAME_IMAGE_CORRELATION
        for first, second in np.argwhere(np.triu(alike, start + 1)).tolist():
            one = cases[start + first]
            other = cases[second]
            if one.fold != other.fold:
                both = " and ".join(f"{case.name} (fold {case.fold})" for case in (one, other))
                yield f"{both} are one image"


def label_leaks(cases: Sequence[Case]) -> list[str]:
    """A sentence for each label that can be guessed from whether a view has an LE image."""
    labels = {
        "malignant": [(c, c.pathology == "malignant") for c in cases if c.pathology],
        "of high BPE": [(c, (c.bpe_consensus or 0) >= 2) for c in cases if c.bpe_readings],
    }
    faults = []
    for name, labelled in labels.items():
        counts = np.zeros((2, 2), int)
        for case, is_so in labelled:
            counts[int(case.low_energy is not None), int(is_so)] += 1
        without, paired = counts[:, 1] / counts.sum(axis=1).clip(min=1)
        if abs(paired - without) > TELLING_GAP and fisher_exact(counts).pvalue < TELLING_P:
            faults.append(
                f"having an LE image gives the label away: {paired:.0%} of the views with one are "
                f"{name}, and {without:.0%} of the others. Add the missing images, or set "
                "paired_only = true and compare only with recipes that have it too"
            )
    return faults


def _detail(dataset: CaseSet, case: Case) -> np.ndarray:
    """What is left inside the breast without its shape and shading, of unit length."""
    picture = dataset.picture(case.recombined)
    small = cv2.resize(picture, THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
    small = small[:, ::-1] if case.side == "R" else small
    inside = cv2.erode((small > 10).view(np.uint8), np.ones((7, 7), np.uint8))
    # Squashed, so that a bright lesion counts no more than the tissue around it.
    detail = (np.tanh(small - cv2.GaussianBlur(small, (0, 0), 1)) * inside).ravel()
    return detail / max(float(np.linalg.norm(detail)), 1e-6)
