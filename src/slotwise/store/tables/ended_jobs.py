"""The record of external jobs that have ended, and the ids that keep our own jobs out of it."""

from sqlalchemy import JSON, Column, Index, Table, Text

from slotwise.store.tables.base import AnyText, Id, Time, metadata

ended_jobs = Table(
    "ended_outside_jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("environment", Text, nullable=False),
    Column("site", AnyText, nullable=False),
    Column("job", JSON, nullable=False),
    Column("ended_at", Time, nullable=False, index=True),
    Column("job_id", AnyText, nullable=False),
    Column("created_at", Time, nullable=False, index=True),
    Column("result", Text),  # NULL until Tableau has given it; only such a row may still change
    Index("ended_outside_jobs_one_per_job", "job_id", "environment", unique=True),
    Index(None, "site", "created_at"),
)

own_jobs = Table(
    "own_jobs",
    metadata,
    Column("job_id", AnyText, primary_key=True),
    Column("environment", Text, primary_key=True),
    Column("claimed_at", Time, nullable=False, index=True),
)
