"""Moves what imports found out of the definitions, whose `imported` keeps only the tie to Tableau.

Release 0.1.0 also kept `source`, `digest` and `addresses` there, both in the stored definitions
and in the edits that wait in the inbox.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, TypeAlias

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_Json: TypeAlias = dict[str, Any]
_Documents: TypeAlias = dict[tuple[str, str], _Json]

_MOVED = ("source", "digest", "addresses")

_definitions = sa.table(
    "definitions", *map(sa.column, ("section", "site", "name")), sa.column("body", sa.JSON())
)
_inbox = sa.table("inbox", sa.column("id"), sa.column("letter", sa.JSON()))


def upgrade() -> None:
    table, connection = _add_table(), op.get_bind()
    setup_revision = connection.scalar(sa.text("SELECT setup_revision FROM installation"))
    rows = connection.execute(sa.select(_definitions)).all()
    stored = {(row.section, row.name): row.body for row in rows}
    records = {_key(it): {**it, "applied_in": setup_revision} for it, _ in _take(stored, stored)}

    rewritten = [
        {"its_section": row.section, "its_site": row.site, "its_name": row.name, "body": row.body}
        for row in rows
        if "imported" in row.body
    ]
    if rewritten:
        same_key: _Json = {
            name: sa.bindparam(f"its_{name}") for name in ("section", "site", "name")
        }
        connection.execute(_definitions.update().filter_by(**same_key), rewritten)

    for id, letter in connection.execute(sa.select(_inbox)).all():
        if (request := letter["request"]).get("type") != "edit":
            continue
        edited = {(section, name): body for section, name, body in request["documents"] if body}
        found = list(_take(edited, stored | edited))
        connection.execute(_inbox.update().filter_by(id=id).values(letter=letter))
        if request["setup_revision"] != setup_revision:  # the leader will refuse it
            continue
        for record, body in found:
            # The leader's commit marks a record as applied only if it fits the definition.
            waits = _key(record) not in records and record["digest"] == _digest_of(body)
            records[_key(record)] = {**record, "applied_in": None if waits else setup_revision + 1}
    if records:
        connection.execute(table.insert(), list(records.values()))


def _add_table() -> sa.Table:
    return op.create_table(
        "import_records",
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("addresses", sa.JSON(), nullable=False),
        sa.Column("steps", sa.JSON(), nullable=False),
        sa.Column("read_at", sa.Double(), nullable=False),
        sa.Column("applied_in", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("environment", "id", "digest", name=op.f("import_records_key")),
    )


def _take(documents: _Documents, every: _Documents) -> Iterator[tuple[_Json, _Json]]:
    """Take the moved keys out of these bodies. Yields each record, with its body."""
    for (_, name), body in documents.items():
        imported = body.get("imported", {})
        if moved := {key: imported.pop(key) for key in _MOVED if key in imported}:
            record = {
                "environment": imported["environment"],
                "id": imported["id"],
                "digest": moved.get("digest", ""),
                "source": moved.get("source"),
                "addresses": moved.get("addresses", {}),
                "steps": _steps(name.partition("/")[0], body, every),
                "read_at": 0.0,
            }
            yield record, body


def _steps(site: str, body: _Json, documents: _Documents) -> dict[str, str]:
    """An import makes only steps of one task, so the others do not matter."""
    steps = (step.get("task") if isinstance(step, dict) else step for step in body.get("steps", ()))
    names = [f"{site}/{step}" for step in steps if isinstance(step, str)]
    tasks = {name: documents.get(("task", name), {}) for name in names}
    return {task["imported"]["id"]: name for name, task in tasks.items() if "imported" in task}


def _key(record: _Json) -> tuple[str, str, str]:
    return record["environment"], record["id"], record["digest"]


def _digest_of(body: _Json) -> str:
    """Release 0.1.0's `digest_of`, copied so that later changes to it do not reach here."""
    keys = {key: value for key, value in body.items() if key not in ("imported", "schedule")}
    return hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()[:10]
