"""A private instance of Debian's PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg

from tests.support.peers import LOOPBACK, free_port


def _run(program, *arguments):
    path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    subprocess.run([path, *arguments], check=True, capture_output=True, user=user, cwd="/")


@contextmanager
def postgresql(port=None):
    """Yields its port."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        _run("initdb", "-D", folder, "-U", "cemnode", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-p {port} -c listen_addresses={LOOPBACK} -c unix_socket_directories=''"
        _run("pg_ctl", "-D", folder, "-o", options, "-l", f"{folder}/log", "start")
        try:
            yield port
        finally:
            _run("pg_ctl", "-D", folder, "-m", "immediate", "stop")


def administer(port, *statements):
    with psycopg.connect(host=LOOPBACK, port=port, user="cemnode", dbname="postgres") as connection:
        connection.autocommit = True
        for statement in statements:
            connection.execute(statement)


def new_database(port, options=""):
    """Returns its URL."""
    name = f"test_{uuid4().hex}"
    administer(port, f"CREATE DATABASE {name} {options}")
    return f"postgresql://cemnode@{LOOPBACK}:{port}/{name}"
