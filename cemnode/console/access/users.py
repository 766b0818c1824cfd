"""The user of the request in hand."""

from dataclasses import dataclass

from flask import g, request

from cemnode.store.accounts import Role


@dataclass(frozen=True)
class User:
    """Someone who has given the right password."""

    name: str
    role: Role
    is_configured: bool = False  # the admin under `[console]`, who has no account

    @property
    def is_admin(self) -> bool:
        """Whether this user may administer, besides reading."""
        return self.role is Role.ADMIN

    @property
    def signature(self) -> str:
        """Who acts and from where, for the audit trail."""
        return f"{self.name} in the console at {request.remote_addr}"


def current_user() -> User:
    """The user whom the guard let in. There is none on the pages that anyone may see."""
    return g.user
