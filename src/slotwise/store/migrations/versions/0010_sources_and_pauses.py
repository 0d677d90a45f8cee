"""Keeps the state of each source, and who made each pause, why and until when."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "source_states",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("source_states_key")),
    )
    op.add_column("pauses", sa.Column("terms", sa.JSON(), nullable=True))
