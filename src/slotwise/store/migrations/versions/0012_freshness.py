"""Keeps Tableau's content with its use, and a record of each refresh."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "content_states",
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("environment", "site", "id", name=op.f("content_states_key")),
    )
    op.create_index(op.f("content_states_by_revision"), "content_states", ["revision"])
    op.create_table(
        "refreshes",
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=False),
        sa.Column("behind_since", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("series", "started_at", name=op.f("refreshes_key")),
    )
    op.create_index(op.f("refreshes_by_ended_at"), "refreshes", ["ended_at"])
