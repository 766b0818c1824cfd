"""Everything that a node keeps, in one folder that one process holds at a time."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.orm import sessionmaker

from cemnode.errors import CemnodeError
from cemnode.store.database import open_database
from cemnode.store.outbox import Outbox
from cemnode.store.spool import Spool
from cemnode.store.studies import Studies


@dataclass(frozen=True)
class Store:
    studies: Studies
    outbox: Outbox
    images: Spool
    outputs: Spool


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "lock").touch(mode=0o600)
    with (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CemnodeError(f"another node is using {folder}") from None
        engine = open_database(folder / "cemnode.sqlite")
        sessions = sessionmaker(engine, expire_on_commit=False)
        try:
            spools = Spool(folder / "images"), Spool(folder / "outputs")
            yield Store(Studies(sessions), Outbox(sessions), *spools)
        finally:
            engine.dispose()
