"""Bring a database to the current tables."""

from pathlib import Path

from sqlalchemy import Connection, inspect

from cemnode.errors import CemnodeError

REVISION = "0005"


def is_current(connection: Connection) -> bool:
    """Whether the database has the tables of this release."""
    return _revision(connection) == REVISION


def check_upgradable(connection: Connection) -> None:
    """Raises `CemnodeError` if `migrate` would be needed and would fail."""
    revision = _revision(connection) or ""
    if revision > REVISION:
        raise CemnodeError(f"the database is from a newer release: it has revision {revision}")
    if revision < REVISION and connection.dialect.name == "postgresql":
        allowed = "SELECT has_schema_privilege(current_schema(), 'CREATE')"
        if not connection.exec_driver_sql(allowed).scalar():
            raise CemnodeError("this user may not create tables; make it the database's owner")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def migrate(connection: Connection, folder: Path) -> None:
    """Run the migrations that are due. They may read the files in the data `folder`."""
    check_upgradable(connection)
    # Slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "folder": folder})
    config.set_main_option("script_location", "cemnode.store.sql:migrations")
    command.upgrade(config, "head")
