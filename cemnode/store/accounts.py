"""The console's named users, their passwords and their sessions."""

import secrets
import time
import unicodedata
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session
from werkzeug.security import check_password_hash, generate_password_hash

from cemnode.errors import CemnodeError
from cemnode.store.audit import Action, record
from cemnode.store.sql.account_tables import Account, SignIn
from cemnode.store.sql.database import Database
from cemnode.store.sql.tables import hashed

MAX_NAME = 64
MIN_PASSWORD = 8
MAX_PASSWORD = 1000
TOUCHES_PER_IDLE_TIME = 30  # a session's use is written so often, not at every request


class Role(StrEnum):
    """What an account may do."""

    READER = "reader"  # review exams
    ADMIN = "admin"  # that, and all else


def name_key(name: str) -> str:
    """What two names share if they are one account's."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@dataclass(frozen=True)
class Accounts:
    """Changes raise `CemnodeError` with what is wrong. `by` says who asks, for the audit trail."""

    database: Database
    secret: str  # the same in every process of the node and after a restart

    def add(self, name: str, role: Role, password: str, by: str) -> None:
        """Add an account under a name that no other has or had."""
        name = name.strip()
        if not _is_valid(name):
            raise CemnodeError(f"a name has 1 to {MAX_NAME} printable characters, and no colon")
        password_hash = _hash_of(password)
        with self.database.write() as session:
            if _find(session, name):
                raise CemnodeError(f"there is a user {name!r} already")
            session.add(
                Account(name=name, key=name_key(name), role=role, password_hash=password_hash)
            )
            record(session, "", Action.ACCOUNT, f"{name} was added as {role}, by {by}")

    def set_password(self, name: str, password: str, by: str) -> None:
        """Replace an account's password, and end its sessions."""
        self._change(name, "got a new password", by, password_hash=_hash_of(password))

    def set_role(self, name: str, role: Role, by: str) -> None:
        """Give an account another role, and end its sessions."""
        self._change(name, f"was made {role}", by, role=role)

    def set_disabled(self, name: str, is_disabled: bool, by: str) -> None:
        """Shut an account out at once, or let it in again."""
        done = "was disabled" if is_disabled else "was enabled"
        self._change(name, done, by, is_disabled=is_disabled)

    def all(self) -> list[Account]:
        """Every account, by name."""
        with self.database.read() as session:
            return list(session.scalars(select(Account).order_by(Account.key)))

    def find(self, name: str) -> Account | None:
        """The account of this name in any letter case, even if it is disabled."""
        with self.database.read() as session:
            return _find(session, name)

    def verify(self, name: str, password: str) -> Account | None:
        """The enabled account with this name and password.

        It takes as long for an unknown name, so that nobody learns which names exist.
        """
        password = unicodedata.normalize("NFKC", password)
        if not (account := self.find(name)):
            generate_password_hash(password)
            return None
        is_right = check_password_hash(account.password_hash, password)
        return account if is_right and not account.is_disabled else None

    def sign_in(self, name: str, by: str, lifetime_seconds: float) -> str:
        """Begin a session, and forget those that are over. Returns its token."""
        token = secrets.token_urlsafe()
        now = time.time()
        with self.database.write() as session:
            session.execute(delete(SignIn).where(SignIn.started_at < now - lifetime_seconds))
            session.add(SignIn(token_hash=hashed(token), name=name, started_at=now, used_at=now))
            session.execute(update(Account).filter_by(name=name).values(last_sign_in_at=now))
            record(session, "", Action.SIGNED_IN, by)
        return token

    def signed_in(
        self, token: str, idle_seconds: float, lifetime_seconds: float, is_use: bool
    ) -> str | None:
        """The name of a session's user, unless it has expired. `is_use` restarts its idle time."""
        now = time.time()
        with self.database.read() as session:
            row = session.scalar(select(SignIn).filter_by(token_hash=hashed(token)))
        if not row or now - row.used_at > idle_seconds or now - row.started_at > lifetime_seconds:
            return None
        if is_use and now - row.used_at > idle_seconds / TOUCHES_PER_IDLE_TIME:
            with self.database.write() as session:
                session.execute(update(SignIn).filter_by(id=row.id).values(used_at=now))
        return row.name

    def sign_out(self, token: str, by: str) -> None:
        """End a session, also for any copy of its cookie."""
        with self.database.write() as session:
            session.execute(delete(SignIn).filter_by(token_hash=hashed(token)))
            record(session, "", Action.SIGNED_OUT, by)

    def _change(self, name: str, done: str, by: str, **values: object) -> None:
        with self.database.write() as session:
            if not (account := _find(session, name)):
                raise CemnodeError(f"there is no user {name!r}; cemnode users list names them all")
            session.execute(update(Account).filter_by(id=account.id).values(values))
            session.execute(delete(SignIn).filter_by(name=account.name))
            record(session, "", Action.ACCOUNT, f"{account.name} {done}, by {by}")


def _is_valid(name: str) -> bool:
    # Basic authentication ends a name at its first colon.
    return 0 < len(name) <= MAX_NAME and name.isprintable() and ":" not in name


def _find(session: Session, name: str) -> Account | None:
    if not _is_valid(name.strip()):
        return None
    return session.scalar(select(Account).filter_by(key=name_key(name)))


def _hash_of(password: str) -> str:
    """Salted scrypt, of the form that is the same on every keyboard."""
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise CemnodeError(f"a password has {MIN_PASSWORD} to {MAX_PASSWORD} characters")
    return generate_password_hash(unicodedata.normalize("NFKC", password))
