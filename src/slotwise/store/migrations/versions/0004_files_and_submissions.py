"""What set-up files have said, and the forms that were submitted."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _add_submissions()
    _add_file_tables()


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
    for table, column in (("file_records", "record"), ("file_conflicts", "conflicts")):
        op.create_table(
            table,
            sa.Column("section", sa.Text(), nullable=False),
            sa.Column("name", sa.Text(), nullable=False),
            sa.Column(column, sa.JSON(), nullable=False),
            sa.PrimaryKeyConstraint("section", "name", name=op.f(f"{table}_key")),
        )
