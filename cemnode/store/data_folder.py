"""Everything that a node keeps: a folder of files, and the database that indexes them."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from cemnode.config import NodeSettings
from cemnode.errors import CemnodeError
from cemnode.store import schema
from cemnode.store.audit import Audit
from cemnode.store.catalogue import Catalogue
from cemnode.store.database import SQLITE_FILE, Database, explained
from cemnode.store.images import Images
from cemnode.store.leases import Leases
from cemnode.store.outbox import Outbox
from cemnode.store.retention import Retention
from cemnode.store.spool import Spool, write_durably
from cemnode.store.studies import Studies
from cemnode.store.tables import FolderToken

TOKEN_FILE = "token"


@dataclass(frozen=True)
class Store:
    database: Database
    studies: Studies
    images: Images
    outbox: Outbox
    leases: Leases
    audit: Audit
    retention: Retention
    catalogue: Catalogue


@contextmanager
def open_store(settings: NodeSettings, serving: bool = False) -> Iterator[Store]:
    """With SQLite, one process may be `serving`. Any number may look on and make requests."""
    folder = settings.data_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    received, results = Spool(folder / "images"), Spool(folder / "outputs")
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(settings)))
        if alone := serving and not database.is_shared:
            stack.enter_context(_locked(folder))
        with explained(), database.write() as session, ExitStack() as upgrading:
            database.lock_for_setup(session.connection())
            if not schema.is_current(session.connection()):
                if not (alone or database.is_shared):  # an older node may still be running
                    upgrading.enter_context(_locked(folder))
                schema.migrate(session.connection(), folder)
            _pair(session, folder / TOKEN_FILE, database.is_shared, received)
        leases = Leases(database)
        if alone:  # whatever was under way died with the last process
            leases.end_all()
            for spool in (received, results):
                spool.remove_drafts(older_than=0)
        yield Store(
            database,
            Studies(database),
            Images(database, received),
            Outbox(database, results),
            leases,
            Audit(database),
            Retention(database, received, results),
            Catalogue(database),
        )


@contextmanager
def existing_store(settings: NodeSettings) -> Iterator[Store]:
    folder = settings.data_dir
    if not any((folder / name).exists() for name in (TOKEN_FILE, SQLITE_FILE)):
        raise CemnodeError(f"no node has run with the data folder {folder}; check --config")
    with open_store(settings) as data, explained():
        yield data


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    (folder / "lock").touch(mode=0o600)
    with (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CemnodeError(
                f"another node is using {folder}; stop it, or give both a PostgreSQL database_url"
            ) from None
        yield


def _pair(session: Session, file: Path, is_shared: bool, received: Spool) -> None:
    """With the wrong folder a node would miss images, and with the wrong database delete them."""
    expected, folder = session.scalar(select(FolderToken.token)), file.parent
    if expected is None:
        if (is_shared or file.exists()) and next(received.names(), None):
            raise CemnodeError(f"{folder} belongs to another database; use an empty data_dir")
        token = uuid4().hex
        write_durably(file, token.encode())
        session.add(FolderToken(token=token))
    elif not file.exists() or file.read_text() != expected:
        raise CemnodeError(
            f"{folder} is not this database's data folder (its file 'token' differs or is missing)"
        )
