"""Bring a database to the current tables."""

from pathlib import Path

from sqlalchemy import Connection, inspect

from cemnode.errors import CemnodeError

REVISION = "0002"


def is_current(connection: Connection) -> bool:
    return inspect(connection).has_table("alembic_version") and (
        connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == REVISION
    )


def migrate(connection: Connection, folder: Path) -> None:
    # Slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection, "folder": folder})
    config.set_main_option("script_location", "cemnode.store:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise CemnodeError(f"the database is from a newer release: {error}") from error
