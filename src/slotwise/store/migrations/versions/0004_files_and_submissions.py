"""What set-up files have said, the forms that were submitted, and an index of retries."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_SECTIONS = ("settings", "environment", "schedule", "site", "task", "chain")


def upgrade() -> None:
    _add_submissions()
    _add_file_tables()
    _record_what_files_said()
    retries = sa.text("retry_of IS NOT NULL")
    op.create_index(
        "runs_by_retry", "runs", ["retry_of"], sqlite_where=retries, postgresql_where=retries
    )


def _add_submissions() -> None:
    op.create_table(
        "submissions",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("posted_at", sa.Double(), nullable=False),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("key", name=op.f("submissions_key")),
    )
    op.create_index(op.f("submissions_by_posted_at"), "submissions", ["posted_at"], unique=False)


def _add_file_tables() -> None:
    def create(table: str, key: tuple[str, ...], *columns: sa.Column[Any]) -> None:
        op.create_table(
            table,
            *(sa.Column(name, sa.Text(), nullable=False) for name in key),
            *columns,
            sa.PrimaryKeyConstraint(*key, name=op.f(f"{table}_key")),
        )

    create(
        "file_records",
        ("section", "name"),
        sa.Column("renamed_to", sa.Text(), nullable=True),
        sa.Column("record", sa.JSON(), nullable=False),
    )
    create("served_definitions", ("section", "name"), sa.Column("body", sa.JSON(), nullable=False))
    create(
        "exported_definitions",
        ("section", "name", "digest"),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("last_audit_id", sa.BigInteger(), nullable=False),
    )
    create(
        "file_conflicts",
        ("node",),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("conflicts", sa.JSON(), nullable=False),
    )
    op.create_index(op.f("file_records_by_renamed_to"), "file_records", ["renamed_to"])


def _record_what_files_said() -> None:
    """Give a record to each definition that exists or was deleted.

    One that a node wrote last, at its start, is what a file said. The audit log does not tell
    `apply` from other edits, so for the rest the record says that nothing is known.
    """
    connection = op.get_bind()
    audit = sa.table("audit", *map(sa.column, ("id", "actor", "action", "subject")))
    actions = [f"{verb}_{it}" for verb in ("add", "change", "delete") for it in _SECTIONS]
    edits = sa.select(audit).where(audit.c.action.in_(actions)).order_by(audit.c.id)
    is_from_file: dict[tuple[str, str], bool] = {}
    for _, actor, action, name in connection.execute(edits):
        key = section, _ = action.partition("_")[2], name
        # A file replaces only the keys that it names in these, so others' edits may remain.
        has_others_keys = section in ("settings", "site") and is_from_file.get(key) is False
        is_from_file[key] = actor.startswith("node ") and not has_others_keys

    body = sa.column("body", sa.JSON())
    definitions = sa.table("definitions", sa.column("section"), sa.column("name"), body)
    said = dict.fromkeys(is_from_file)
    for section, name, stored in connection.execute(sa.select(definitions)):
        # The next migration takes an import's digests out of the definitions.
        if imported := stored.get("imported"):
            stored["imported"] = {it: imported[it] for it in ("environment", "schedule", "id")}
        said[section, name] = stored if is_from_file.get((section, name)) else None
    record = sa.column("record", sa.JSON())
    op.bulk_insert(
        sa.table("file_records", sa.column("section"), sa.column("name"), record),
        [{"section": key[0], "name": key[1], "record": {"body": it}} for key, it in said.items()],
    )
