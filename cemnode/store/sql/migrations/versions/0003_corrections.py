"""Rejections, withdrawals, erasures, the inputs and patient of each version, and file sizes."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import context, op
from pydicom import Dataset, dcmread

from cemnode.reports.source import Reference, Subject
from cemnode.study.attributes import text
from cemnode.study.rejection import evidence_of

revision = "0003"
down_revision = "0002"

_FALSE = "0"
_COLUMNS: dict[str, list[tuple[str, type[sa.types.TypeEngine], str | None]]] = {
    "studies": [
        ("checked_revision", sa.Integer, "0"),
        ("is_stopped", sa.Boolean, _FALSE),
        ("is_stale", sa.Boolean, _FALSE),
    ],
    "images": [
        ("size", sa.BigInteger, "0"),
        ("checksum", sa.BigInteger, None),
        ("patient_name", sa.String, ""),
        ("patient_id", sa.String, ""),
        ("issuer", sa.String, ""),
        ("facts", sa.Text, None),
        ("is_contested", sa.Boolean, _FALSE),
    ],
    "versions": [
        ("withdrawal", sa.String, None),
        ("patient_id", sa.String, ""),
        ("subject", sa.Text, "{}"),
        ("inputs", sa.Text, None),
        ("unbuilt", sa.String, None),
    ],
    "outputs": [("size", sa.BigInteger, "0"), ("checksum", sa.BigInteger, None)],
    "deliveries": [("may_have_arrived", sa.Boolean, _FALSE)],
}
_INDEXED = [
    ("studies", "is_stale"),
    ("images", "patient_id"),
    ("images", "is_contested"),
    ("versions", "patient_id"),
    ("versions", "unbuilt"),
]
_STATEMENTS = [
    # An arrival that was not analysed yet may be a correction.
    "UPDATE studies SET is_stopped = waiting",
    """UPDATE images SET held_for = CASE
        WHEN held_for LIKE '%patient%' THEN 'patient' WHEN held_for LIKE '%side%' THEN 'position'
        WHEN held_for LIKE '%type%' THEN 'type' ELSE 'pixels' END WHERE held_for > ''""",
    """UPDATE images SET is_contested = true WHERE uid IN (
        SELECT held.uid FROM images held JOIN images other ON other.uid = held.uid
        WHERE held.held_for > '' AND other.study_id <> held.study_id)""",
    "UPDATE deliveries SET may_have_arrived = true WHERE state = 'sent'",
    """UPDATE deliveries SET next_attempt_at = (
        SELECT created_at FROM versions JOIN outputs ON outputs.version_id = versions.id
        WHERE outputs.id = deliveries.output_id) WHERE next_attempt_at = 0""",
    """UPDATE versions SET is_sendable = false WHERE EXISTS (SELECT 1 FROM versions later
        WHERE later.study_id = versions.study_id AND later.number > versions.number)""",
    """UPDATE deliveries SET state = 'cancelled' WHERE state IN ('pending', 'failed')
        AND output_id IN (SELECT outputs.id FROM outputs
            JOIN versions ON outputs.version_id = versions.id WHERE NOT is_sendable)""",
]


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        for name, kind, default in columns:
            column = sa.Column(name, kind, nullable=default is None, server_default=default)
            op.add_column(table, column)
    for table, name in _INDEXED:
        op.create_index(f"ix_{table}_{name}", table, [name])
    _create("rejections", ["study_hash", "object_hash"], ["title"])
    _create("erasures", ["patient_hash"], [])
    for statement in _STATEMENTS:
        op.execute(statement)
    folder = context.config.attributes["folder"]
    _describe_images(folder / "images")
    _describe_versions(folder)
    _show_what_was_issued()


def _create(table: str, unique: list[str], others: list[str]) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.Integer),
        *(sa.Column(name, sa.String, nullable=False) for name in (*unique, *others)),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.UniqueConstraint(*unique, name=f"uq_{table}_{unique[0]}"),
    )


def _describe_images(spool: Path) -> None:
    for row_id, file in _rows("SELECT id, file FROM images"):
        header = _header(spool / file)
        patient = {"patient_name": "PatientName", "patient_id": "PatientID"}
        patient["issuer"] = "IssuerOfPatientID"
        values = {column: text(header, keyword)[:200] for column, keyword in patient.items()}
        _update("images", row_id, size=_size(spool / file), **values)


def _describe_versions(folder: Path) -> None:
    """Only its objects say whom a version went out for. If they are lost, the first image does."""
    sources = defaultdict(list)
    query = "SELECT id, version_id, file FROM outputs ORDER BY kind LIKE '%sr' DESC, id"
    for row_id, version_id, file in _rows(query):
        _update("outputs", row_id, size=_size(folder / "outputs" / file))
        sources[version_id].append(folder / "outputs" / file)
    first_image = "SELECT file FROM images WHERE study_id = versions.study_id ORDER BY id LIMIT 1"
    for version_id, file in _rows(f"SELECT id, ({first_image}) FROM versions"):
        headers = map(_header, [*sources[version_id], folder / "images" / (file or "")])
        header = next((each for each in headers if "PatientID" in each), Dataset())
        subject = Subject.of(header, map(Reference._make, evidence_of(header))).model_dump_json()
        _update("versions", version_id, subject=subject, patient_id=text(header, "PatientID"))


def _show_what_was_issued() -> None:
    """A later analysis, perhaps by other models, may have replaced the result on the pages."""
    connection = op.get_bind()
    issued = sa.text("SELECT result FROM versions WHERE study_id = :id AND is_sendable")
    shown = sa.text("SELECT content FROM results WHERE id = :id")
    for row_id, study_id in _rows("SELECT id, study_id FROM results"):
        content = connection.scalar(shown, {"id": row_id})
        result = json.loads(content)
        if result.get("views") and (version := connection.scalar(issued, {"id": study_id})):
            _update("results", row_id, content=version)
            result = json.loads(version)
        is_incomplete = result["status"] == "complete" and result.get("missing_views")
        _update("studies", study_id, status="incomplete" if is_incomplete else result["status"])


def _rows(query: str) -> list[Any]:
    return list(op.get_bind().execute(sa.text(query)))


def _update(table: str, row_id: int, **values: object) -> None:
    columns = ", ".join(f"{name} = :{name}" for name in values)
    change = sa.text(f"UPDATE {table} SET {columns} WHERE id = :id")
    op.get_bind().execute(change, values | {"id": row_id})


def _header(path: Path) -> Dataset:
    with suppress(Exception):  # a lost file must not block the upgrade
        return dcmread(path, stop_before_pixels=True, defer_size="1 MB")
    return Dataset()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
