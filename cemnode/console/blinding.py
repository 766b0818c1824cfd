"""Record who sees what. That record also tells whether an admin's grades are blind.

Readers' pages send nothing of an exam's result before the reader's grades are stored. Admins need
results to run the node, so their pages do, and each calls `reveal` first.
"""

from collections.abc import Iterable

from flask import current_app

from cemnode.console.access.users import current_user
from cemnode.store.audit import Action, Audit

AUDIT = "audit"  # its key among the application's extensions


def reveal(study_uids: Iterable[str]) -> None:
    """Record that the user is about to see a result, a review or an outcome of these studies."""
    user = current_user()
    _audit().access(study_uids, Action.RESULT_SHOWN, user.name, f"to {user.signature}")


def note_view(what: str, study_uid: str = "") -> None:
    """Record that the user is about to see patient data that tells nothing of a result."""
    user = current_user()
    _audit().access([study_uid], Action.SHOWN, user.name, f"{what}, to {user.signature}")


def is_blind_to(study_uid: str) -> bool:
    """Whether the console has never revealed this study to the user."""
    return not _audit().has(study_uid, Action.RESULT_SHOWN, current_user().name)


def _audit() -> Audit:
    return current_app.extensions[AUDIT]
