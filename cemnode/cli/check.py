"""`cemnode check`. It changes nothing, so that root leaves no file that the service cannot open."""

import argparse
import errno
import fcntl
import os
import shutil
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cemnode.analysis.models import Models
from cemnode.config import LOOPBACK, Config, is_remote, read_config
from cemnode.config.peers import Destination
from cemnode.errors import CemnodeError
from cemnode.net.destinations import examine
from cemnode.net.tls import server_context
from cemnode.store.opening import NODE_FILES, TOKEN_FILE, check_store

Check = Callable[[], str]  # says what it found, or raises what is wrong and how to fix it


def run(arguments: argparse.Namespace) -> int:
    """Returns 1 if there is a problem."""
    config = read_config(arguments.config)
    print(f"ok       configuration: {arguments.config}")
    checks = dict(_checks(config))
    problems = 0
    with ThreadPoolExecutor(len(checks)) as pool:
        for name, future in {name: pool.submit(check) for name, check in checks.items()}.items():
            try:
                print(f"ok       {name}: {future.result()}", flush=True)
            except CemnodeError as error:
                print(f"PROBLEM  {name}: {error}", flush=True)
                problems += 1
    print(f"{problems} to fix." if problems else "All is well.")
    return int(bool(problems))


def _checks(config: Config) -> Iterator[tuple[str, Check]]:
    yield "sources", partial(_sources, config)
    yield "DICOM port", partial(_port, config, config.node.host, config.node.port)
    if config.console:
        yield "console port", partial(_port, config, config.console.host, config.console.port)
    yield "data folder", partial(_folder, config)
    yield "database", partial(_database, config)
    yield "models", partial(_models, config.models.detector, config.models.bpe)
    for to in config.destinations:
        yield f"destination {to.name}", partial(_destination, config, to)
    if not config.destinations:
        yield "destinations", partial(_no_destinations, config)
    if config.evaluation:
        days = config.evaluation.keep_days
        yield "evaluation", lambda: f"exams are kept for {days:g} days"
        for shadow in config.evaluation.shadows:
            yield f"shadow {shadow.name}", partial(_models, *config.bundles_of(shadow))
    if config.orthanc:
        yield "Orthanc", partial(_orthanc, config)


def _sources(config: Config) -> str:
    if not config.sources:
        raise CemnodeError("nobody may send; list each sender under [[sources]]")
    if config.node.tls:
        server_context(config.node.tls)
    titles = ", ".join(source.ae_title for source in config.sources)
    return f"{titles} may call {config.node.ae_title}{' over TLS' if config.node.tls else ''}"


def _port(config: Config, host: str, port: int) -> str:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
        state = "is free"
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            fix = "a port above 1023" if error.errno == errno.EACCES else "a host of this machine"
            raise CemnodeError(f"cannot listen on {host}:{port}; choose {fix}") from error
        if not _may_be_running(config):
            raise CemnodeError(
                f"another program listens on {host}:{port}; stop it, or choose another port"
            ) from error
        state = "is in use, as it should be only while the node runs"
    if host == LOOPBACK:
        state += "; other machines cannot reach it"
    return f"{host}:{port} {state}"


def _may_be_running(config: Config) -> bool:
    """A node locks its folder only with SQLite. With PostgreSQL, any that has run may be up."""
    folder = config.node.data_dir
    try:
        if config.node.database_url:
            return (folder / TOKEN_FILE).exists()
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _folder(config: Config) -> str:
    folder = config.node.data_dir
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise CemnodeError(f"this user cannot write to {nearest}; change data_dir or its owner")
    for path in (folder / name for name in NODE_FILES):  # a command that root ran may have made one
        if path.exists() and not os.access(path, os.R_OK | os.W_OK):
            raise CemnodeError(f"this user cannot write to {path}; change its owner")
    free = shutil.disk_usage(nearest).free
    if config.limits.is_low_disk(free):
        raise CemnodeError(
            f"only {free / 1e6:.0f} MB are free, so images would be refused; make room"
        )
    return f"{folder}, {free / 1e9:.0f} GB free"


def _database(config: Config) -> str:
    is_encrypted = check_store(config.node)
    if not config.node.database_url:
        return "SQLite, in the data folder"
    return f"PostgreSQL answers, {'over TLS' if is_encrypted else 'without TLS'}"


def _models(detector: Path | None, bpe: Path | None) -> str:
    models = Models.read(detector, bpe)
    models.prepare()
    return ", ".join(f"{manifest.name} {manifest.version}" for manifest in models.manifests)


def _no_destinations(config: Config) -> str:
    if config.evaluation:
        return "none, so the node is silent"
    return "none, so studies with a result stay here past their retention"


def _destination(config: Config, to: Destination) -> str:
    if problem := examine(config.node.ae_title, to):
        raise CemnodeError(problem)
    if to.headers and to.url.startswith("http:") and is_remote(to.url):
        return f"{to.address} answers; its credentials travel unencrypted"
    return f"{to.address} answers"


def _orthanc(config: Config) -> str:
    from cemnode.cli.orthanc import listed_title, orthanc_of

    with orthanc_of(config) as orthanc:
        return f"it answers, and may send as {listed_title(orthanc, config)}"
