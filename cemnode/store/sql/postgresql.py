"""Connections to PostgreSQL that give up on a server that has stopped answering."""

import time
from collections.abc import Generator
from typing import Any

import psycopg
from sqlalchemy import Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from cemnode.errors import ConfigError

ANSWER_SECONDS = 10
_DEFAULTS = {
    "connect_timeout": "5",
    "client_encoding": "utf8",
    "keepalives_idle": "10",
    "tcp_user_timeout": "30000",
    # A process that freezes must not keep its row locks.
    "options": "-c idle_in_transaction_session_timeout=15s",
}


class _ImpatientConnection(psycopg.Connection[Any]):
    """The machine of a frozen server still answers TCP, so none of libpq's timeouts applies."""

    answer_seconds: float = ANSWER_SECONDS

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """psycopg runs every exchange through here, resuming `gen` ten times a second."""
        try:
            return super().wait(_limited(gen, self.answer_seconds), *arguments, **options)
        except TimeoutError:
            self.close()
            raise psycopg.OperationalError("the server does not answer") from None


def _limited(exchange: Generator[Any, Any, Any], seconds: float) -> Generator[Any, Any, Any]:
    deadline = time.monotonic() + seconds
    try:
        wanted = next(exchange)
        while True:
            ready = yield wanted
            if not ready and time.monotonic() > deadline:
                raise TimeoutError
            wanted = exchange.send(ready)
    except StopIteration as end:
        return end.value


def engine_for(text: str) -> Engine:
    """The engine of the URL `text`. Its connections raise `ConfigError` unless they get UTF-8."""
    try:
        url = make_url(text).set(drivername="postgresql+psycopg")
        url = url.set(query=_DEFAULTS | dict(url.query))
        engine = create_engine(url, pool_pre_ping=True, pool_timeout=10, hide_parameters=True)
    except (ArgumentError, ValueError):
        raise ConfigError("node.database_url is not a valid URL") from None

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: Any) -> object:
        connection = _ImpatientConnection.connect(*arguments, **options)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise ConfigError(
                f"the database's encoding is {encoding}, which cannot hold every name; "
                "create it with ENCODING 'UTF8' TEMPLATE template0"
            )
        return connection

    @event.listens_for(engine, "checkin")
    def restore_limit(connection: Any, _record: object) -> None:
        if connection:
            connection.answer_seconds = ANSWER_SECONDS

    return engine


def wait_without_limit(connection: Connection) -> None:
    """Let this transaction take as long as a migration does."""
    driver: Any = connection.connection.driver_connection
    driver.answer_seconds = float("inf")
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
