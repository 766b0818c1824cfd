"""Accounts, their sessions, the user in the audit trail, and a search that spelling cannot foil."""

import sqlalchemy as sa
from alembic import op

from cemnode.store.sql.search import search_text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.Integer),
        *_required(sa.String, "name", "key", "role", "password_hash"),
        *_required(sa.Boolean, "is_disabled"),
        sa.Column("last_sign_in_at", sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_accounts"),
        sa.UniqueConstraint("key", name="uq_accounts_key"),
    )
    op.create_table(
        "sign_ins",
        sa.Column("id", sa.Integer),
        *_required(sa.String, "token_hash", "name"),
        *_required(sa.Double, "started_at", "used_at"),
        sa.PrimaryKeyConstraint("id", name="pk_sign_ins"),
        sa.UniqueConstraint("token_hash", name="uq_sign_ins_token_hash"),
    )
    op.add_column("events", sa.Column("user_name", sa.String))
    op.create_index("ix_events_access", "events", ["user_name", "study_hash", "at"])
    _renew_search_texts()


def _required(kind: type[sa.types.TypeEngine], *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _renew_search_texts() -> None:
    connection = op.get_bind()
    listed = sa.text("SELECT id, patient_name, patient_id, accession, study_date FROM studies")
    rows = [{"id": row[0], "text": search_text(row[1:])} for row in connection.execute(listed)]
    if rows:
        connection.execute(sa.text("UPDATE studies SET search_text = :text WHERE id = :id"), rows)
