"""Keeps what a sync with Tableau needs: the bases of merges, and the schedules as last seen."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("import_records", sa.Column("base", sa.JSON(), nullable=True))
    op.drop_column("import_records", "source")  # a merge now shows what has changed
    op.add_column("errands", sa.Column("holder", sa.Text(), nullable=True))
    op.add_column("drift_findings", sa.Column("site", sa.Text(), nullable=True))
    op.add_column("drift_findings", sa.Column("settles", sa.JSON(), nullable=True))
    op.create_table(
        "seen_schedules",
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("work", sa.JSON(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("environment", "id", name=op.f("seen_schedules_key")),
    )
