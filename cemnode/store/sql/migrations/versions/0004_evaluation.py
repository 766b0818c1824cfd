"""Kept exams with their crops, reviews, outcomes and shadow results."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.types import TypeEngine

revision = "0004"
down_revision = "0003"

_Kind = type[TypeEngine]
_PARENTS = {"exam_id": "exams", "detector_id": "models", "classifier_id": "models"}
_SCORED: dict[str, _Kind] = {
    "detector_id": sa.Integer,
    "classifier_id": sa.Integer,
    "bpe": sa.Integer,
    "right_score": sa.Double,
    "right_marks": sa.Integer,
    "right_bpe": sa.Integer,
    "right_mean_bpe": sa.Double,
    "left_score": sa.Double,
    "left_marks": sa.Integer,
    "left_bpe": sa.Integer,
    "left_mean_bpe": sa.Double,
}


def upgrade() -> None:
    op.add_column("studies", sa.Column("is_kept", sa.Boolean, nullable=False, server_default="0"))
    _create(
        "models",
        required=_of(sa.String, "digest name version"),
        optional={"threshold": sa.Double, "trained_on": sa.Text},
        unique="digest",
    )
    _create(
        "exams",
        required=_of(sa.String, "study_uid patient_id issuer accession state")
        | _of(sa.String, "scanner scanner_model software")
        | {"day": sa.Date, "version": sa.Integer, "kept_at": sa.Double}
        | _of(sa.Boolean, "has_files shadows_due")
        | _of(sa.String, "pictures marks refused digests")
        | _of(sa.Text, "statistics summary"),
        optional={"age": sa.Integer, "withdrawal": sa.String, "crops_due_at": sa.Double, **_SCORED},
        unique="study_uid",
        indexed="patient_id day kept_at crops_due_at shadows_due",
    )
    _create(
        "exam_details",
        required={"exam_id": sa.Integer, **_of(sa.Text, "inputs sources views result")},
        optional={},
        unique="exam_id",
    )
    _create(
        "crops",
        required={"exam_id": sa.Integer, "size": sa.BigInteger}
        | _of(sa.String, "label role file image_hash"),
        optional={"checksum": sa.BigInteger},
        indexed="exam_id file image_hash",
    )
    _create(
        "reviews",
        required=_of(sa.Integer, "exam_id version")
        | _of(sa.String, "reader pictures")
        | {"is_blind": sa.Boolean, "graded_at": sa.Double}
        | _of(sa.Text, "verdicts missed"),
        optional=_of(sa.Integer, "right_bpe left_bpe")
        | _of(sa.String, "right_birads left_birads marks")
        | {"finished_at": sa.Double},
        unique="exam_id reader pictures",
        indexed="reader",
    )
    _create(
        "shadow_results",
        required={"exam_id": sa.Integer, "name": sa.String, "result": sa.Text},
        optional=_SCORED,
        unique="exam_id name",
    )
    _create(
        "outcomes",
        required=_of(sa.String, "patient_id patient_key side diagnosis study_uid accession")
        | _of(sa.Boolean, "is_follow_up is_verbatim may_be_study_date")
        | {"imported_at": sa.Double},
        optional=_of(sa.Date, "day study_date"),
        indexed="patient_key",
    )
    _create("silences", required={"study_hash": sa.String}, optional={}, unique="study_hash")
    _create("keep_days", required={"days": sa.Double}, optional={})


def _of(kind: _Kind, names: str) -> dict[str, _Kind]:
    return dict.fromkeys(names.split(), kind)


def _create(
    table: str,
    required: dict[str, _Kind],
    optional: dict[str, _Kind],
    unique: str = "",
    indexed: str = "",
) -> None:
    # Long texts go last, where SQLite can read the rest of a row without them.
    kinds = sorted((required | optional).items(), key=lambda column: column[1] is sa.Text)
    constraints: list[sa.Constraint] = [
        sa.ForeignKeyConstraint([name], [f"{_PARENTS[name]}.id"], name=f"fk_{table}_{name}")
        for name, _ in kinds
        if name in _PARENTS
    ]
    if names := unique.split():
        constraints.append(sa.UniqueConstraint(*names, name=f"uq_{table}_{names[0]}"))
    op.create_table(
        table,
        sa.Column("id", sa.Integer),
        *(sa.Column(name, kind, nullable=name in optional) for name, kind in kinds),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        *constraints,
    )
    for name in indexed.split():
        op.create_index(f"ix_{table}_{name}", table, [name])
