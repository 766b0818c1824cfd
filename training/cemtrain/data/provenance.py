"""Which images and patients a bundle learned from, so that it is never scored on them."""

from collections.abc import Iterable, Sequence

from cemnode.analysis.bundle import Bundle
from cemnode.evaluation.pseudonyms import TRAINED_ON_FILE, TrainedOn, secret_id, tag
from cemtrain.data.dataset import Case

SEEN_FILE = TRAINED_ON_FILE
ALL_OF_CDD_CESM = "cdd-cesm"


def token(case: Case) -> str:
    """A case's line in `trained-on.txt`. It names nobody without the image or the secret."""
    return "\t".join([_image(case), *map(tag, case.pseudonyms)])


def seen_by(bundle: Bundle, cases: Sequence[Case]) -> set[str]:
    """The tokens of what a bundle learned from.

    One that was exported before there was a `trained-on.txt` learned from CDD-CESM, but for the
    fold that it held out. One that `cemtrain` did not export learned from nothing it knows of.
    Raises `SecretError` if the bundle and `cases` name their patients under different secrets.
    """
    if bundle.folder and (bundle.folder / SEEN_FILE).exists():
        at_hand = {secret_id(each) for case in cases for each in case.pseudonyms}
        return set(TrainedOn.read(bundle.folder, at_hand).lines)
    if "weights_held_out_fold" not in bundle.manifest.measured:
        return set()
    fold = bundle.manifest.measured["weights_held_out_fold"]
    public = [case for case in cases if not case.cutout]
    return {token(case) for case in public if case.fold != fold} if public else {ALL_OF_CDD_CESM}


def unseen(cases: Sequence[Case], tokens: Iterable[str]) -> list[Case]:
    """The cases of the patients whom `tokens` know neither by an image nor by a pseudonym."""
    seen = TrainedOn.of(tokens)
    known = {
        case.patient
        for case in cases
        if _image(case) in seen.images
        or seen.has_patient(case.pseudonyms)
        or (not case.cutout and ALL_OF_CDD_CESM in seen.images)
    }
    return [case for case in cases if case.patient not in known]


def _image(case: Case) -> str:
    return case.cutout.digest if case.cutout else f"{ALL_OF_CDD_CESM} {case.patient}"
