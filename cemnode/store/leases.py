"""Which process does which job. A dead process's jobs are free again within seconds."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from sqlalchemy import delete, func, or_, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from cemnode.store.sql.database import Database
from cemnode.store.sql.tables import Lease

LEASE_SECONDS = 5
_NOW = func.extract("epoch", func.now())  # machines need not agree on the time
# One that lasts too long was taken before the clock was set back.
_IS_LIVE = (Lease.expires_at > _NOW) & (Lease.expires_at < _NOW + 3 * LEASE_SECONDS)
_NOTICE = "notice "


class Leases:
    """A stalled process can outlive its lease, so a lease saves work and proves nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._holder = uuid4().hex
        self._held: set[str] = set()

    @contextmanager
    def taking(self, name: str) -> Iterator[bool]:
        """Yields whether the job is this process's."""
        with self._database.write() as session:
            taken = self._take(session, name)
        if not taken:
            yield False
            return
        self._held.add(name)
        try:
            yield True
        finally:
            self._held.discard(name)
            with suppress(SQLAlchemyError), self._database.write() as session:  # or it lapses
                session.execute(delete(Lease).filter_by(name=name, holder=self._holder))

    def renew(self) -> None:
        """Extend the leases that this process holds."""
        for name in self._held.copy():  # one by one, so that two processes cannot deadlock
            with self._database.write() as session:
                mine = update(Lease).filter_by(name=name, holder=self._holder)
                session.execute(mine.values(expires_at=_NOW + LEASE_SECONDS))

    def post(self, notice: str) -> None:
        """Tell the other processes something, for as long as a lease lasts."""
        if self._database.is_shared:
            with self._database.write() as session:
                self._take(session, _NOTICE + self._holder, notice)

    def notices(self) -> list[str]:
        """What the other living processes have posted."""
        theirs = _IS_LIVE, Lease.holder != self._holder, Lease.name.startswith(_NOTICE)
        with self._database.read() as session:
            return list(session.scalars(select(Lease.note).where(*theirs)))

    def end_all(self) -> None:
        """Free every job; only for a process that knows it is alone."""
        with self._database.write() as session:
            session.execute(delete(Lease))

    def remove_lapsed(self) -> None:
        """Delete the rows of processes that are long gone."""
        with self._database.write() as session:
            session.execute(delete(Lease).where(Lease.expires_at < _NOW - 3600))

    def _take(self, session: Session, name: str, note: str = "") -> bool:
        values = {"holder": self._holder, "expires_at": _NOW + LEASE_SECONDS, "note": note}
        insert = self._database.insert(Lease).values(name=name, **values)
        free = or_(~_IS_LIVE, Lease.holder == self._holder)
        upsert = insert.on_conflict_do_update(index_elements=["name"], set_=values, where=free)
        return session.scalar(upsert.returning(Lease.name)) is not None
