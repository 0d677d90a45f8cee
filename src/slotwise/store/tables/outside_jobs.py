"""The table of jobs that Slotwise did not start. They change one by one, so each has a row."""

from sqlalchemy import JSON, Column, Table, Text

from slotwise.store.tables.base import AnyText, metadata

outside_jobs = Table(
    "outside_jobs",
    metadata,
    Column("environment", Text, primary_key=True),
    Column("site", AnyText, primary_key=True),
    Column("id", AnyText, primary_key=True),
    Column("job", JSON, nullable=False),
)
