"""The images that a run learns from, and those that it is validated on."""

import logging
from collections.abc import Sequence
from functools import partial

from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.samples import Sample, prepare
from cemtrain.engine.recipe import DetectorRecipe, Recipe
from cemtrain.errors import DataError
from cemtrain.progress import for_each

log = logging.getLogger(__name__)


def load_samples(
    dataset: CaseSet, recipe: Recipe, fold: int | None
) -> tuple[list[Sample], list[Sample]]:
    """The samples outside `fold`, and the labelled ones inside it that the node would assess."""

    def if_usable(case: Case) -> Sample | None:
        try:
            return prepare(dataset, case, recipe)
        except DataError:  # `evaluate` counts it as a miss
            return None

    cases = [case for case in dataset.cases if recipe.takes(case) and not case.is_refused]
    training = [case for case in cases if case.fold != fold]
    if not any(map(recipe.learns_from, training)):
        raise DataError("no training view has the labels and channels that the recipe needs")
    held_out = [c for c in cases if c.fold == fold and (recipe.task != "bpe" or c.bpe_readings)]
    return (
        for_each(training, partial(prepare, dataset, wanted=recipe), "Loading"),
        list(filter(None, for_each(held_out, if_usable, "Loading"))),
    )


def fitted_to_labels(recipe: Recipe, cases: Sequence[Case]) -> Recipe:
    """The recipe without pasting, if it is a detector's and `cases` have no lesion to paste.

    It says which cancers a detector cannot learn from, and raises `DataError` if that is all.
    """
    if not isinstance(recipe, DetectorRecipe):
        return recipe
    cancers = [case for case in cases if case.pathology == "malignant"]
    if not cancers:
        raise DataError("no training view is malignant, so a detector has nothing to learn")
    if unused := sum(not recipe.learns_from(case) for case in cancers):
        remedy = "YOLOv5 needs boxes" if recipe.is_yolo else "set loss = { breast = 1 } to use them"
        message = f"{unused} of {len(cancers)} malignant views have no box to learn from; {remedy}"
        if unused == len(cancers):
            raise DataError(message)
        log.warning(message)
    if any(case.outlines and case.pathology != "normal" for case in cases):
        return recipe
    log.info("no view has a box, so nothing is pasted")
    plain = recipe.augmentation.model_copy(update={"paste": 0, "further_foci": 0})
    return recipe.model_copy(update={"augmentation": plain})
