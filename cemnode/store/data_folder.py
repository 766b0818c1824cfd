"""Everything that a node keeps: a folder of files, and the database that indexes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cemnode.config import NodeSettings
from cemnode.store.accounts import Accounts
from cemnode.store.audit import Audit
from cemnode.store.catalogue import Catalogue
from cemnode.store.deleted import DeletedStudies
from cemnode.store.disputes import Disputes
from cemnode.store.evaluation.backlog import Backlog
from cemnode.store.evaluation.exams import Exams
from cemnode.store.evaluation.outcomes import Outcomes
from cemnode.store.evaluation.reviews import Reviews
from cemnode.store.images import Images
from cemnode.store.leases import Leases
from cemnode.store.opening import existing_database, open_database
from cemnode.store.outbox import Outbox
from cemnode.store.patients import Patients
from cemnode.store.retention import Retention
from cemnode.store.spool import Spool
from cemnode.store.sql.database import Database
from cemnode.store.studies import Studies


@dataclass(frozen=True)
class Store:
    """The parts of an open data folder."""

    database: Database
    studies: Studies
    images: Images
    disputes: Disputes
    outbox: Outbox
    leases: Leases
    audit: Audit
    retention: Retention
    deleted: DeletedStudies
    patients: Patients
    accounts: Accounts
    catalogue: Catalogue
    exams: Exams
    backlog: Backlog
    outcomes: Outcomes
    reviews: Reviews

    @property
    def spools(self) -> tuple[Spool, ...]:
        """Those of received objects, of outputs and of crops."""
        return self.images.spool, self.outbox.spool, self.exams.spool


@contextmanager
def open_store(settings: NodeSettings, serving: bool = False) -> Iterator[Store]:
    """Open the data folder and its database, as `open_database` does."""
    with open_database(settings, serving) as (database, token):
        data = _assemble(settings.data_dir, database, token)
        if serving and not database.is_shared:  # whatever was under way died with the last process
            data.leases.end_all()
            for spool in data.spools:
                spool.remove_drafts(older_than=0)
        yield data


@contextmanager
def existing_store(settings: NodeSettings) -> Iterator[Store]:
    """Open the store of a node that has run, for a command."""
    with existing_database(settings) as (database, token):
        yield _assemble(settings.data_dir, database, token)


def _assemble(folder: Path, database: Database, token: str) -> Store:
    received = Spool(folder / "images")
    results = Spool(folder / "outputs")
    crops = Spool(folder / "crops", ".png")
    retention = Retention(database, received, results, crops)
    patients = Patients(database, retention, token)
    return Store(
        database,
        Studies(database, crops),
        Images(database, received, patients.is_erased),
        Disputes(database, received),
        Outbox(database, results),
        Leases(database),
        Audit(database),
        retention,
        DeletedStudies(retention),
        patients,
        Accounts(database, token),
        Catalogue(database),
        Exams(database, crops),
        Backlog(database, crops),
        Outcomes(database, patients.erased_among),
        Reviews(database),
    )
