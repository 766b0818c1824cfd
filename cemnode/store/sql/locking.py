"""How every change to a study begins, and what it sets off."""

import time
from dataclasses import asdict

from sqlalchemy import ScalarSelect, select
from sqlalchemy.orm import Session

from cemnode.errors import UnknownStudy
from cemnode.store.sql.search import search_text
from cemnode.store.sql.tables import OutputFile, Request, Study, Version
from cemnode.study.header import Listing


def locked(session: Session, uid: str) -> Study | None:
    """The study under its row lock, which puts all changes to it and its rows in one order."""
    return session.scalar(select(Study).filter_by(uid=uid).with_for_update())


def known(session: Session, uid: str) -> Study:
    """As `locked`. Raises `UnknownStudy`."""
    if study := locked(session, uid):
        return study
    raise UnknownStudy(uid)


def reopen(study: Study, request: Request | None = None) -> None:
    """Queue the study for analysis, void any that is under way, and stop its outbox.

    No result leaves until an analysis has shown that it still holds, so nothing here needs to
    know whether the change casts doubt on side or patient.
    """
    if not study.waiting:
        study.waiting = True
        study.waiting_since = time.time()
    study.revision += 1
    study.is_stopped = True
    if request:
        study.is_stale = False
        if request is not Request.NOW or not study.request:
            study.request = request


def listing_of(study: Study) -> Listing:
    """What lists show of the study."""
    return Listing(study.patient_name, study.patient_id, study.accession, study.study_date)


def relist(study: Study, listing: Listing) -> None:
    """Change what lists show of the study, and what finds it."""
    for column, value in asdict(listing).items():
        setattr(study, column, value)
    study.search_text = search_text(asdict(listing).values())


def outputs_of(study: Study) -> ScalarSelect[int]:
    """The IDs of the outputs of all its versions."""
    query = select(OutputFile.id).join(Version).where(Version.study_id == study.id)
    return query.scalar_subquery()
