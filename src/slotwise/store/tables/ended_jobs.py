"""The external jobs that have ended lately, which the advice replays."""

from sqlalchemy import JSON, Column, Table, Text

from slotwise.store.tables.base import AnyText, Id, Time, metadata

ended_jobs = Table(
    "ended_outside_jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("environment", Text, nullable=False),
    Column("site", AnyText, nullable=False),
    Column("job", JSON, nullable=False),
    Column("ended_at", Time, nullable=False, index=True),
)
