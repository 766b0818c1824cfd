"""What moves the grade of held-out images. Only enhancement should."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from cemnode.analysis import bpe
from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import BpeManifest
from cemnode.analysis.results import Bpe
from cemnode.errors import UnusableImage
from cemtrain.data.augmentation import artefacts
from cemtrain.data.augmentation.enhancement import (
    GREY_PER_GRADE,
    USUAL_EXTENT,
    gland_uptake,
    uptake,
)
from cemtrain.data.augmentation.fields import add_to_recombined
from cemtrain.data.augmentation.pasting import paste
from cemtrain.data.augmentation.settings import Augmentation
from cemtrain.data.batch import Batch
from cemtrain.data.conditions import DISPLAY_AND_DOSE, USUAL, Condition
from cemtrain.data.pictures import channels_of
from cemtrain.data.samples import NetworkInput, Sample, prepare
from cemtrain.evaluate import inference
from cemtrain.evaluate.inference import HeldOut
from cemtrain.pages import Table

WORKING_SHAPE = (512, 512)  # changes are made at this size, before the node's preprocessing
DONORS = {"a mass": "mass", "a non-mass lesion": "non-mass"}
ARTEFACT_SHARE = 0.75  # of the strongest that training adds
STRENGTHS = (0.5, 1, 1.5, 2, 3, 6)  # in grades


def under_stress(manifest: BpeManifest, folds: Sequence[HeldOut]) -> Table:
    """A row for each condition, and then for each change to the pixels."""
    return {**under_conditions(manifest, folds), **with_additions(manifest, folds)}


def under_conditions(
    manifest: BpeManifest,
    folds: Sequence[HeldOut],
    conditions: Mapping[str, Condition] = DISPLAY_AND_DOSE,
    reference: Condition = USUAL,
) -> Table:
    """How the grades of all images move from `reference` to each of the `conditions`."""

    def grades_under(condition: Condition) -> list[Bpe | None]:
        grade = partial(inference.grade, condition=condition)
        return [grading.bpe for grading in inference.out_of_fold(manifest, folds, grade)]

    usual = grades_under(reference)
    return {
        name: _summary([(a, b) for a, b in zip(usual, grades_under(each), strict=True) if a])
        for name, each in conditions.items()
    }


def with_additions(manifest: BpeManifest, folds: Sequence[HeldOut]) -> Table:
    """How the grades of normal images move when lesions, artefacts or BPE are added."""
    torch.manual_seed(0)
    working = NetworkInput(
        channels=manifest.channels, shape=WORKING_SHAPE, intensity=manifest.intensity
    )
    outcomes = defaultdict(list)
    for fold in folds:
        bundle = Bundle(manifest, fold.weights)
        samples = [prepare(fold.dataset, c, working) for c in fold.cases if not c.is_refused]
        for sample in (sample for sample in samples if sample.case.pathology == "normal"):
            batch = _single(sample)
            if before := _grade(bundle, sample, batch.grey):
                for name, grey in _changed(batch, samples):
                    outcomes[name].append((before, _grade(bundle, sample, grey)))
    return {name: _summary(pairs) for name, pairs in outcomes.items()}


def _changed(batch: Batch, held_out: Sequence[Sample]) -> Iterator[tuple[str, Tensor]]:
    grey = batch.grey
    for name, kind_of_lesion in DONORS.items():
        if donors := [
            s for s in held_out if s.case.lesion_type == kind_of_lesion and s.lesions.any()
        ]:
            donor = _single(donors[int(torch.randint(len(donors), ()))])
            pasted = paste(batch, donor, torch.tensor([True]), Augmentation(zoom=0))
            yield f"Pasting {name}", pasted.grey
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
    try:
        return bpe.grade(bundle, channels_of(case, recombined, next(iter(low_energy), None)))[0]
    except UnusableImage:
        return None


def _summary(pairs: Sequence[tuple[Bpe, Bpe | None]]) -> dict[str, float]:
    """A refusal counts as a changed grade."""
    steps = np.array([after.grade - before.grade for before, after in pairs if after])
    rises = [b.mean_grade - a.mean_grade for a, b in pairs if b]
    count = len(pairs) or np.nan
    return {
        "Images": len(pairs),
        "Share with another grade": round(1 - np.count_nonzero(steps == 0) / count, 4),
        "Share with a higher grade": round(np.count_nonzero(steps > 0) / count, 4),
        "Mean rise in grades": round(float(np.mean(rises)), 4) if rises else np.nan,
    }
