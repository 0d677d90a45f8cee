"""Keeps each external job once, with its result, and the ids of Slotwise's own jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_JOBS = "ended_outside_jobs"


def upgrade() -> None:
    op.add_column(_JOBS, sa.Column("job_id", sa.Text()))
    op.add_column(_JOBS, sa.Column("created_at", sa.Double()))
    op.add_column(_JOBS, sa.Column("result", sa.Text()))
    _fill_and_drop_repeats()
    with op.batch_alter_table(_JOBS) as table:
        table.alter_column("job_id", nullable=False)
        table.alter_column("created_at", nullable=False)
    op.create_index(f"{_JOBS}_one_per_job", _JOBS, ["job_id", "environment"], unique=True)
    op.create_index(op.f(f"{_JOBS}_by_created_at"), _JOBS, ["created_at"])
    op.create_index(op.f(f"{_JOBS}_by_site_created_at"), _JOBS, ["site", "created_at"])

    op.create_table(
        "own_jobs",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("claimed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "environment", name=op.f("own_jobs_key")),
    )
    op.create_index(op.f("own_jobs_by_claimed_at"), "own_jobs", ["claimed_at"])

    op.add_column("earlier_runs", sa.Column("added_at", sa.Double()))


def _fill_and_drop_repeats() -> None:
    """A job had a row for each site that showed it, and for each time that it went missing."""
    names = ("id", "environment", "job_id", "created_at", "ended_at")
    jobs = sa.table(_JOBS, sa.column("job", sa.JSON()), *map(sa.column, names))
    # One odd row must not stop an upgrade.
    job_id = sa.func.coalesce(jobs.c.job["id"].as_string(), sa.cast(jobs.c.id, sa.Text()))
    created_at = sa.func.coalesce(jobs.c.job["created_at"].as_float(), jobs.c.ended_at)
    op.execute(jobs.update().values(job_id=job_id, created_at=created_at))
    latest = sa.select(sa.func.max(jobs.c.id)).group_by(jobs.c.environment, jobs.c.job_id)
    repeats = sa.select(jobs.c.id).except_(latest).subquery()
    op.execute(jobs.delete().where(jobs.c.id.in_(sa.select(repeats))))
