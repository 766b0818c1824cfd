"""Leases, the audit trail, retention, held copies, and what lists of studies show."""

from contextlib import suppress

import sqlalchemy as sa
from alembic import context, op
from pydicom import dcmread

from cemnode.study.attributes import text

revision = "0002"
down_revision = "0001"

_SHOWN = {
    "patient_name": "PatientName",
    "patient_id": "PatientID",
    "accession": "AccessionNumber",
    "study_date": "StudyDate",
}


def _create(table: str, *constraints: sa.Constraint, **kinds: type[sa.types.TypeEngine]) -> None:
    columns = [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]
    key = sa.PrimaryKeyConstraint(columns[0].name, name=f"pk_{table}")
    op.create_table(table, *columns, key, *constraints)


def _add(table: str, name: str, kind: type[sa.types.TypeEngine], default: str | None) -> None:
    op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))


def upgrade() -> None:
    number, time, string = sa.Integer, sa.Double, sa.String
    _create(
        "results",
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name="fk_results_study_id"),
        sa.UniqueConstraint("study_id", name="uq_results_study_id"),
        id=number,
        study_id=number,
        content=sa.Text,
    )
    op.execute(
        "INSERT INTO results (study_id, content) "
        "SELECT id, result FROM studies WHERE result IS NOT NULL"
    )
    op.drop_column("studies", "result")
    op.drop_column("versions", "fingerprint")

    once = sa.UniqueConstraint("study_hash", name="uq_tombstones_study_hash")
    _create("tombstones", once, id=number, study_hash=string, history=sa.Text)
    strings = dict.fromkeys(("study_hash", "object_hash", "action", "detail"), string)
    _create("events", id=number, at=time, **strings)
    strings = dict.fromkeys(("calling", "called", "address", "reason"), string)
    _create("refusals", id=number, **strings, count=number, last_at=time)
    _create("leases", name=string, holder=string, expires_at=time, note=sa.Text)
    _create("folder_token", id=number, token=string)

    for name in ("last_sender", "note", "search_text", *_SHOWN):
        _add("studies", name, string, "")
    _add("studies", "request", string, None)
    _add("studies", "waiting_since", time, "0")
    _add("studies", "predates_retention", sa.Boolean, "1")
    _add("images", "label", string, "")
    _add("images", "held_for", string, None)
    _add("deliveries", "failing_since", time, None)
    _add("versions", "is_sendable", sa.Boolean, "1")
    op.execute("UPDATE studies SET waiting_since = last_received_at")
    op.execute(
        "UPDATE versions SET is_sendable = false WHERE study_id IN "
        "(SELECT study_id FROM results WHERE content LIKE '%holds more than one patient%')"
    )

    for table, column in [
        ("studies", "last_received_at"),
        ("studies", "status"),
        ("images", "file"),
        ("images", "held_for"),
        ("outputs", "file"),
        ("events", "study_hash"),
    ]:
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.drop_index("ix_deliveries_due", "deliveries")
    op.create_index("ix_deliveries_due", "deliveries", ["state", "destination", "next_attempt_at"])
    _describe_studies()


def _describe_studies() -> None:
    connection, images = op.get_bind(), context.config.attributes["folder"] / "images"
    columns = ", ".join(f"{name} = :{name}" for name in (*_SHOWN, "search_text"))
    change = sa.text(f"UPDATE studies SET {columns} WHERE id = :id")
    files = sa.text("SELECT study_id, min(file) FROM images GROUP BY study_id")
    for study_id, file in connection.execute(files).all():
        values = dict.fromkeys(_SHOWN, "")
        with suppress(Exception):  # a lost file must not block the upgrade
            header = dcmread(images / file, stop_before_pixels=True, defer_size="1 MB")
            values = {name: text(header, keyword)[:200] for name, keyword in _SHOWN.items()}
        connection.execute(
            change, values | {"id": study_id, "search_text": " ".join(values.values()).casefold()}
        )
