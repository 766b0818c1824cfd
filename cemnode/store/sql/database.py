"""SQLite or PostgreSQL behind one interface."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, QueuePool, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.orm import Session, sessionmaker

from cemnode.config import NodeSettings
from cemnode.errors import CemnodeError, ConfigError
from cemnode.store.sql.tables import Base

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

SQLITE_FILE = "cemnode.sqlite"
OLDEST_SQLITE = (3, 35)  # the first with RETURNING and DROP COLUMN
WAIT_SECONDS = 30  # for another writer
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON")
_SETUP_LOCK = 0xCE3  # any number that all processes agree on


class CommitInDoubt(OperationalError):
    """The database failed during a commit, which may or may not have taken effect."""


class Database:
    """The node's database. A missing SQLite file is created."""

    def __init__(self, settings: NodeSettings) -> None:
        self.is_shared = settings.database_url is not None
        if url := settings.database_url:
            self.writer = self._reader = _postgresql_engine(url.get_secret_value())
        else:
            self.writer, self._reader = _sqlite_engines(settings.data_dir / SQLITE_FILE)
        self.read = sessionmaker(self._reader, expire_on_commit=False)
        self._write = sessionmaker(self.writer, expire_on_commit=False)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction. SQLite runs one at a time; PostgreSQL needs `with_for_update`.

        After any error but `CommitInDoubt`, nothing was changed.
        """
        with self._write() as session:
            yield session
            session.flush()
            try:
                session.commit()
            except DBAPIError as error:
                raise CommitInDoubt(None, None, error.orig or error) from error

    @staticmethod
    @contextmanager
    def inspecting(settings: NodeSettings) -> Iterator[Connection | None]:
        """A connection that creates no file, or None if there is no database yet."""
        path = settings.data_dir / SQLITE_FILE
        if url := settings.database_url:
            engine = _postgresql_engine(url.get_secret_value())
        elif path.exists():
            # Unless the file is immutable, even a reader creates a log beside it.
            mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
            uri = f"{path.absolute().as_uri()}?{mode}"
            engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True))
        else:
            yield None
            return
        try:
            with engine.connect() as connection:
                yield connection
        finally:
            engine.dispose()

    def insert(self, table: type[Base]) -> "postgresql.Insert | sqlite.Insert":
        """An insert that has the `on_conflict` clauses."""
        if not self.is_shared:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def lock_for_setup(self, connection: Connection) -> None:
        """Keep other processes from setting up the tables until this transaction ends."""
        if self.is_shared:
            from cemnode.store.sql.postgresql import wait_without_limit

            wait_without_limit(connection)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})")

    def erase_deleted(self) -> None:
        """Empty SQLite's log, which keeps old pages. PostgreSQL vacuums by itself."""
        if not self.is_shared:
            with self._reader.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Close the connections that are not in use."""
        self._reader.dispose()
        self.writer.dispose()


@contextmanager
def explained() -> Iterator[None]:
    """Turn a database error into a `CemnodeError`."""
    try:
        yield
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]  # further lines may quote values
        raise CemnodeError(f"cannot use the database: {cause}") from error


def check_sqlite_version() -> None:
    """Raises `CemnodeError` if the SQLite library of this Python is too old."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        needed = ".".join(map(str, OLDEST_SQLITE))
        raise CemnodeError(
            f"this Python has SQLite {found}, and the node needs {needed} or later; "
            "use a Python that brings its own, or a PostgreSQL database_url"
        )


def _sqlite_engines(path: Path) -> tuple[Engine, Engine]:
    check_sqlite_version()
    # Closing a descriptor of the file would drop this process's locks on it.
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its journal files the same mode
    inode = path.stat().st_ino

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode=rw",
            WAIT_SECONDS,
            isolation_level=None,  # transactions begin below, not in the driver
            check_same_thread=False,
            uri=True,
        )
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def check_file(*_: object) -> None:
        # SQLite would go on committing to a file that is gone when the process ends.
        if not path.exists() or path.stat().st_ino != inode:
            cause = sqlite3.OperationalError(f"{SQLITE_FILE} was deleted or replaced")
            raise OperationalError(None, None, cause)

    shared = {"creator": connect, "poolclass": QueuePool, "max_overflow": 0}
    # One connection: writers queue on the pool, which wakes them faster than SQLite's polling.
    writer = create_engine("sqlite://", pool_size=1, hide_parameters=True, **shared)
    reader = create_engine("sqlite://", pool_size=8, hide_parameters=True, **shared)
    for engine in (writer, reader):
        event.listen(engine, "checkout", check_file)
    event.listen(writer, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return writer, reader


def _postgresql_engine(url: str) -> Engine:
    try:
        from cemnode.store.sql.postgresql import engine_for
    except ImportError as error:
        raise ConfigError('PostgreSQL needs its driver: pip install ".[postgresql]"') from error
    return engine_for(url)
