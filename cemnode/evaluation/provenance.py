"""The lines of a bundle's `trained-on.txt` by which a node knows whom a model learned from."""

import hashlib

from cemnode.analysis.bundle import Bundle

SEEN_FILE = "trained-on.txt"


def study_token(study_uid: str) -> str:
    """The line for a study. It names nobody to whoever lacks the study."""
    return f"study {hashlib.sha256(study_uid.encode()).hexdigest()[:16]}"


def patient_token(pseudonym: str) -> str:
    """The line for a patient, from the pseudonym that the node's secret key gives her."""
    return f"patient {pseudonym}"


def listed_tokens(bundle: Bundle) -> set[str] | None:
    """The lines of the bundle's `trained-on.txt`, or None if it has no such file."""
    if bundle.folder and (bundle.folder / SEEN_FILE).exists():
        return set((bundle.folder / SEEN_FILE).read_text().splitlines())
    return None
