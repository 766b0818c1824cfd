"""The tables of the console's users. Any change here needs a migration."""

from sqlalchemy.orm import Mapped, mapped_column

from cemnode.store.sql.tables import Numbered


class Account(Numbered):
    """A named user. It is never deleted, since reviews and the audit trail name it."""

    __tablename__ = "accounts"

    name: Mapped[str]
    key: Mapped[str] = mapped_column(unique=True)  # the name, whatever its letter case
    role: Mapped[str]
    password_hash: Mapped[str]
    is_disabled: Mapped[bool] = mapped_column(default=False)
    last_sign_in_at: Mapped[float | None]


class SignIn(Numbered):
    """A browser's session. Only the browser has the token, so a backup signs nobody in."""

    __tablename__ = "sign_ins"

    token_hash: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]  # of an account, or of the configured admin
    started_at: Mapped[float]
    used_at: Mapped[float]
