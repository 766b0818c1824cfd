"""SQLite or PostgreSQL behind one interface."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from sqlite3 import Connection as SqliteConnection

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session, sessionmaker

from cemnode.config import NodeSettings
from cemnode.errors import CemnodeError, ConfigError
from cemnode.store.tables import Base

SQLITE_FILE = "cemnode.sqlite"
WAIT_SECONDS = 30  # for another writer
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON")
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "tcp_user_timeout": "30000",
    # A process that freezes must not keep its row locks.
    "options": "-c idle_in_transaction_session_timeout=15s",
}
_SETUP_LOCK = 0xCE3  # any number that all processes agree on


class Database:
    def __init__(self, settings: NodeSettings) -> None:
        self.is_shared = settings.database_url is not None
        if url := settings.database_url:
            self.writer = self._reader = _postgresql_engine(url.get_secret_value())
        else:
            self.writer, self._reader = _sqlite_engines(settings.data_dir / SQLITE_FILE)
        self.read = sessionmaker(self._reader, expire_on_commit=False)
        self._write = sessionmaker(self.writer, expire_on_commit=False)

    def write(self) -> AbstractContextManager[Session]:
        """A transaction. SQLite runs one at a time; PostgreSQL needs `with_for_update`."""
        return self._write.begin()

    def insert(self, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
        """An insert that has the `on_conflict` clauses."""
        return postgresql.insert(table) if self.is_shared else sqlite.insert(table)

    def lock_for_setup(self, connection: Connection) -> None:
        if self.is_shared:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})")

    def erase_deleted(self) -> None:
        """SQLite's log keeps old pages until it is emptied. PostgreSQL vacuums by itself."""
        if not self.is_shared:
            with self._reader.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._reader.dispose()
        self.writer.dispose()


@contextmanager
def explained() -> Iterator[None]:
    """Keep the driver's first line; further ones may quote values."""
    try:
        yield
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise CemnodeError(f"cannot use the database: {cause}") from error


def _sqlite_engines(path: Path) -> tuple[Engine, Engine]:
    # Closing a descriptor of the file would drop this process's locks on it.
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its journal files the same mode
    url = URL.create("sqlite", database=str(path))
    shared = {"hide_parameters": True, "connect_args": {"timeout": WAIT_SECONDS}}
    # One connection: writers queue on the pool, which wakes them faster than SQLite's polling.
    writer = create_engine(url, pool_size=1, max_overflow=0, **shared)
    reader = create_engine(url, pool_size=8, max_overflow=0, **shared)

    def configure(connection: SqliteConnection, _: object) -> None:
        connection.isolation_level = None  # transactions begin below, not in the driver
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    for engine in (writer, reader):
        event.listen(engine, "connect", configure)
    event.listen(writer, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return writer, reader


def _postgresql_engine(text: str) -> Engine:
    try:
        url = make_url(text).set(drivername="postgresql+psycopg")
        url = url.set(query=_POSTGRESQL_DEFAULTS | dict(url.query))
        return create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except (ArgumentError, ValueError):
        raise ConfigError("node.database_url is not a valid URL") from None
    except ImportError as error:
        raise ConfigError('PostgreSQL needs its driver: pip install ".[postgresql]"') from error
