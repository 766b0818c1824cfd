"""Open the database and bring it up to date."""

from pathlib import Path
from sqlite3 import Connection as SqliteConnection

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DatabaseError

from cemnode.errors import CemnodeError


def open_database(path: Path) -> Engine:
    path.touch(mode=0o600)  # SQLite gives its journal files the same mode
    url = URL.create("sqlite", database=str(path))
    # One connection: writers queue on the pool, which wakes them faster than SQLite's polling.
    engine = create_engine(url, pool_size=1, max_overflow=0, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: SqliteConnection, _: object) -> None:
        connection.isolation_level = None  # transactions begin below, not in the driver
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    config = Config()
    config.set_main_option("script_location", "cemnode.store:migrations")
    try:
        with engine.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except (CommandError, DatabaseError) as error:
        engine.dispose()
        raise CemnodeError(f"{path} is damaged or from a newer release: {error}") from error
    return engine
