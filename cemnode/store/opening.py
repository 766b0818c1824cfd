"""Open a data folder's database, and make sure that the two belong together."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from sqlalchemy import Connection, inspect, select

from cemnode.config import NodeSettings
from cemnode.errors import CemnodeError
from cemnode.store.spool import Spool, write_durably
from cemnode.store.sql import schema
from cemnode.store.sql.database import SQLITE_FILE, Database, check_sqlite_version, explained
from cemnode.store.sql.tables import FolderToken

TOKEN_FILE = "token"
NEW_TOKEN_FILE = "token.new"  # until the database has committed it
RESERVE_FILE = "reserve"
SECRET_FILE = "secret"  # behind the pseudonyms of an evaluation
NODE_FILES = (
    "images",
    "outputs",
    "crops",
    "lock",
    SECRET_FILE,
    TOKEN_FILE,
    SQLITE_FILE,
    f"{SQLITE_FILE}-wal",
)
RESERVE_BYTES = 8_000_000


@contextmanager
def open_database(settings: NodeSettings, serving: bool = False) -> Iterator[tuple[Database, str]]:
    """The database, created or migrated as needed, and the token that ties it to its folder.

    With SQLite, one process may be `serving`. Any number may look on and make requests.
    """
    folder = settings.data_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _check_sqlite_file(settings)
    release_reserve(folder)
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(settings)))
        if alone := serving and not database.is_shared:
            stack.enter_context(_locked(folder))
        yield database, _set_up(database, folder, has_lock=alone)


@contextmanager
def existing_database(settings: NodeSettings) -> Iterator[tuple[Database, str]]:
    """As `open_database`, for a command. Raises `CemnodeError` unless a node has run."""
    folder = settings.data_dir
    if not any((folder / name).exists() for name in (TOKEN_FILE, SQLITE_FILE)):
        raise CemnodeError(f"no node has run with the data folder {folder}; check --config")
    with open_database(settings) as opened, explained():
        yield opened


def check_store(settings: NodeSettings) -> bool:
    """Raise the `CemnodeError` that `open_store` would, and change nothing.

    Returns whether the connection to the database is encrypted.
    """
    if not settings.database_url:
        check_sqlite_version()
        _check_sqlite_file(settings)
    with explained(), Database.inspecting(settings) as connection:
        if connection:
            schema.check_upgradable(connection)
        _check_pair(connection, settings.data_dir, bool(settings.database_url))
        if not (connection and settings.database_url):
            return False
        query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        return bool(connection.exec_driver_sql(query).scalar())


def keep_reserve(folder: Path) -> None:
    """Hold some disk space while there is room, since even deleting a study needs a little."""
    path = folder / RESERVE_FILE
    if not path.exists() and shutil.disk_usage(folder).free > 4 * RESERVE_BYTES:
        write_durably(path, os.urandom(RESERVE_BYTES))  # a file system may compress zeros


def release_reserve(folder: Path) -> None:
    """Give that space up if the disk is full."""
    if shutil.disk_usage(folder).free < RESERVE_BYTES:
        (folder / RESERVE_FILE).unlink(missing_ok=True)


def _set_up(database: Database, folder: Path, has_lock: bool) -> str:
    """Bring the tables up to date, and pair them with the folder. Returns their token."""
    with explained(), database.write() as session, ExitStack() as upgrading:
        connection = session.connection()
        database.lock_for_setup(connection)
        token = _check_pair(connection, folder, database.is_shared)
        if not schema.is_current(connection):
            if not (has_lock or database.is_shared):  # an older node may still be running
                upgrading.enter_context(_locked(folder))
            schema.migrate(connection, folder)
        if token is None:
            token = uuid4().hex
            write_durably(folder / NEW_TOKEN_FILE, token.encode())
            session.add(FolderToken(token=token))
    with suppress(FileNotFoundError):
        (folder / NEW_TOKEN_FILE).rename(folder / TOKEN_FILE)
    return token


def _check_sqlite_file(settings: NodeSettings) -> None:
    folder = settings.data_dir
    has_run = (folder / TOKEN_FILE).exists()
    if has_run and not settings.database_url and not (folder / SQLITE_FILE).exists():
        raise CemnodeError(
            f"{folder} belongs to another database than SQLite, or {SQLITE_FILE} was deleted; "
            "give the node's database_url, restore a backup, or use an empty data_dir"
        )


def _check_pair(connection: Connection | None, folder: Path, is_shared: bool) -> str | None:
    """The database's token, or None if it has none yet. Raises unless the two belong together.

    With the wrong folder a node would miss images, and with the wrong database delete them.
    """
    expected = None
    if connection and inspect(connection).has_table(FolderToken.__tablename__):
        expected = connection.scalar(select(FolderToken.token))
    if expected is None:
        has_images = next(Spool(folder / "images").names(), None)
        if (folder / TOKEN_FILE).exists() or (is_shared and has_images):
            raise CemnodeError(f"{folder} belongs to another database; use an empty data_dir")
        return None
    for name in (NEW_TOKEN_FILE, TOKEN_FILE):  # in the order in which it is renamed
        with suppress(FileNotFoundError):
            if (folder / name).read_text() == expected:
                return expected
    raise CemnodeError(
        f"{folder} is not this database's data folder (its file 'token' differs or is missing)"
    )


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
