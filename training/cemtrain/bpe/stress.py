"""What moves the grade of held-out normal images. Only enhancement should."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest
from cemnode.analysis.results import Bpe
from cemtrain.augmentation import artefacts
from cemtrain.augmentation.enhancement import GREY_PER_GRADE, USUAL_EXTENT, gland_uptake, uptake
from cemtrain.augmentation.fields import add_to_recombined, chance
from cemtrain.augmentation.pasting import paste
from cemtrain.batch import Batch
from cemtrain.ensemble import Ensemble
from cemtrain.out_of_fold import grade_pictures
from cemtrain.samples import Sample, prepare

# Changes are made at this size; the result then goes through the node's preprocessing.
WORKING = {"shape": (512, 512), "geometry": "breast_crop"}
DONORS = {
    "a mass": lambda case: case.lesion_type == "mass",
    "a non-mass lesion": lambda case: case.lesion_type == "non-mass",
}
ARTEFACT_SHARE = 0.75  # of the strongest that training adds
STRENGTHS = (0.5, 1, 1.5, 2, 3, 6)  # in grades


def under_stress(draft: BpeManifest, folds: Sequence[Ensemble]) -> dict[str, dict[str, float]]:
    torch.manual_seed(0)
    outcomes = defaultdict(list)
    for ensemble in folds:
        bundle = Bundle(draft, ensemble.weights())
        recipe = ensemble.recipes[0].model_copy(update=WORKING)
        samples = [
            prepare(ensemble.dataset, c, recipe) for c in ensemble.cases(True) if not c.is_refused
        ]
        for sample in (sample for sample in samples if sample.case.pathology == "normal"):
            batch = _single(sample)
            if before := _grade(bundle, sample, batch.grey):
                for name, grey in _changed(batch, samples):
                    outcomes[name].append((before, _grade(bundle, sample, grey)))
    return {name: _summary(pairs) for name, pairs in outcomes.items()}


def _changed(batch: Batch, held_out: Sequence[Sample]) -> Iterator[tuple[str, Tensor]]:
    grey = batch.grey
    for name, fits in DONORS.items():
        if donors := [s for s in held_out if fits(s.case) and s.lesions.any()]:
            donor = _single(donors[int(torch.randint(len(donors), ()))])
            yield f"Pasting {name}", paste(batch, donor, chance(grey, 1), zoom=0).grey
    for kind, strongest in artefacts.STRONGEST.items():
        strength = ARTEFACT_SHARE * strongest
        changed = add_to_recombined(grey, strength * kind(grey))
        yield f"Adding {kind.__name__} of {strength:g} grey levels", changed
    patterns = {
        "diffuse BPE": uptake(grey, torch.tensor(USUAL_EXTENT)),
        "BPE in a bounded gland": gland_uptake(grey),
    }
    for name, pattern in patterns.items():
        for strength in np.multiply(STRENGTHS, GREY_PER_GRADE):
            changed = add_to_recombined(grey, strength * pattern)
            yield f"Adding {name} of {strength:g} grey levels", changed


def _single(sample: Sample) -> Batch:
    return Batch.of([sample]).take(torch.zeros(1, dtype=torch.long))


def _grade(bundle: Bundle[BpeManifest], sample: Sample, grey: Tensor) -> Bpe | None:
    *low_energy, recombined = grey[0].round().byte().numpy()
    case = sample.case.model_copy(update={"cutout": None})  # it has been turned and stretched
    return grade_pictures(bundle, case, recombined, next(iter(low_energy), None)).bpe


def _summary(pairs: Sequence[tuple[Bpe, Bpe | None]]) -> dict[str, float]:
    """A refusal counts as a changed grade."""
    steps = np.array([after.grade - before.grade for before, after in pairs if after])
    rises = [b.mean_grade - a.mean_grade for a, b in pairs if b]
    return {
        "Images": len(pairs),
        "Share with another grade": round(1 - np.count_nonzero(steps == 0) / len(pairs), 4),
        "Share with a higher grade": round(np.count_nonzero(steps > 0) / len(pairs), 4),
        "Mean rise in grades": round(float(np.mean(rises)), 4),
    }
