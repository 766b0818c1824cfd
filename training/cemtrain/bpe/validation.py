"""Grade each fold with the runs that held it out, and calibrate if asked to."""

from collections.abc import Sequence

from cemnode.analysis.manifest import BpeManifest
from cemtrain import out_of_fold
from cemtrain.bpe.calibration import calibrate, calibrated_by_other_folds
from cemtrain.ensemble import Ensemble
from cemtrain.predictions import Grading


def validate(
    draft: BpeManifest, folds: Sequence[Ensemble], calibrate_grades: bool
) -> tuple[BpeManifest, list[Grading]]:
    gradings = out_of_fold.for_each_case(draft, folds, out_of_fold.grade)
    if not calibrate_grades:
        return draft, gradings
    manifest = draft.model_copy(update={"calibration": calibrate(gradings)})
    return manifest, calibrated_by_other_folds(gradings)
