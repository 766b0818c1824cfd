"""Studies, their images, result versions, outputs and deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _create(table: str, *columns: sa.Column | sa.Constraint) -> None:
    key = sa.Column("id", sa.Integer), sa.PrimaryKeyConstraint("id", name=f"pk_{table}")
    op.create_table(table, *key, *columns)


def _required(name: str, kind: type[sa.types.TypeEngine]) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def _reference(table: str, column: str, parent: str) -> sa.Column:
    key = sa.ForeignKey(f"{parent}.id", name=f"fk_{table}_{column}")
    return sa.Column(column, sa.Integer, key, nullable=False)


def upgrade() -> None:
    _create(
        "studies",
        _required("uid", sa.String),
        _required("waiting", sa.Boolean),
        _required("revision", sa.Integer),
        _required("last_received_at", sa.Double),
        sa.Column("status", sa.String),
        sa.Column("result", sa.Text),
        sa.UniqueConstraint("uid", name="uq_studies_uid"),
    )
    _create(
        "images",
        _reference("images", "study_id", "studies"),
        _required("uid", sa.String),
        _required("file", sa.String),
        _required("sender", sa.String),
        _required("received_at", sa.Double),
    )
    _create(
        "versions",
        _reference("versions", "study_id", "studies"),
        _required("number", sa.Integer),
        _required("fingerprint", sa.String),
        _required("result", sa.Text),
        _required("created_at", sa.Double),
        sa.UniqueConstraint("study_id", "number", name="uq_versions_study_id"),
    )
    _create(
        "outputs",
        _reference("outputs", "version_id", "versions"),
        _required("kind", sa.String),
        _required("sop_class_uid", sa.String),
        _required("sop_instance_uid", sa.String),
        _required("series_uid", sa.String),
        _required("file", sa.String),
    )
    _create(
        "deliveries",
        _reference("deliveries", "output_id", "outputs"),
        _required("destination", sa.String),
        _required("state", sa.String),
        _required("attempts", sa.Integer),
        _required("next_attempt_at", sa.Double),
        sa.Column("last_error", sa.String),
    )
    for table, column in [
        ("studies", "waiting"),
        ("images", "study_id"),
        ("images", "uid"),
        ("outputs", "version_id"),
        ("deliveries", "output_id"),
    ]:
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_deliveries_due", "deliveries", ["destination", "state", "next_attempt_at"])
