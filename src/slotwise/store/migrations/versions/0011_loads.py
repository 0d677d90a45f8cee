"""Keeps loads, and the latest state of each table."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("clients", sa.Column("sources", sa.JSON(), nullable=True))
    op.add_column("inbox", sa.Column("report_bytes", sa.BigInteger(), nullable=True))
    op.add_column("runs", sa.Column("released_at", sa.Double(), nullable=True))
    op.create_table(
        "table_states",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("table_states_key")),
    )
    op.create_index(op.f("table_states_by_revision"), "table_states", ["revision"])
    op.create_table(
        "loads",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("loaded_at", sa.Double(), nullable=False),
        sa.Column("heard_at", sa.Double(), nullable=False),
        sa.Column("way", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("task", sa.Text(), nullable=True),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("loads_key")),
    )
    op.create_index(op.f("loads_by_heard_at"), "loads", ["heard_at"])
    op.create_index(op.f("loads_by_key_id"), "loads", ["key", "id"])
    op.create_index(op.f("loads_by_source_id"), "loads", ["source", "id"])
    op.create_table(
        "report_keys",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("heard_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("report_keys_key")),
    )
    op.create_index(op.f("report_keys_by_heard_at"), "report_keys", ["heard_at"])
    op.create_table(
        "pipeline_runs",
        sa.Column("client", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("heard_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("client", "run_id", name=op.f("pipeline_runs_key")),
    )
    op.create_index(op.f("pipeline_runs_by_heard_at"), "pipeline_runs", ["heard_at"])
    op.create_table(
        "namespace_sightings",
        sa.Column("client", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("fate", sa.Text(), nullable=False),
        sa.Column("example", sa.Text(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint(
            "client", "namespace", "fate", name=op.f("namespace_sightings_key")
        ),
    )
