"""Which images a bundle learned from, so that it is never scored on them."""

from collections.abc import Iterable, Sequence

from cemnode.analysis.bundle import Bundle
from cemtrain.data.dataset import Case

SEEN_FILE = "trained-on.txt"
ALL_OF_CDD_CESM = "cdd-cesm"


def token(case: Case) -> str:
    """What `trained-on.txt` holds for a case. It names nobody to whoever lacks the image."""
    return case.cutout.digest if case.cutout else f"{ALL_OF_CDD_CESM} {case.patient}"


def seen_by(bundle: Bundle, cases: Sequence[Case]) -> set[str]:
    """The tokens of what a bundle learned from.

    One without `trained-on.txt` learned from CDD-CESM, but for the fold that it held out.
    """
    if bundle.folder and (bundle.folder / SEEN_FILE).exists():
        return set((bundle.folder / SEEN_FILE).read_text().splitlines())
    fold = bundle.manifest.measured.get("weights_held_out_fold")
    public = [case for case in cases if not case.cutout]
    return {token(case) for case in public if case.fold != fold} if public else {ALL_OF_CDD_CESM}


def unseen(cases: Sequence[Case], tokens: Iterable[str]) -> list[Case]:
    """The cases of the patients of whom no image is among `tokens`."""
    seen = set(tokens) - {""}
    known = {
        c.patient for c in cases if token(c) in seen or (not c.cutout and ALL_OF_CDD_CESM in seen)
    }
    return [case for case in cases if case.patient not in known]
