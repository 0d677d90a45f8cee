"""Long readings of Tableau, and what they leave behind."""

from sqlalchemy import JSON, Boolean, Column, Table, Text

from slotwise.store.tables.base import AnyText, Time, metadata

# Work that outlasts a request. Any node can show how far it is.
errands = Table(
    "errands",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("environment", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("started_at", Time, nullable=False),
    Column("heard_at", Time, nullable=False),
    Column("ended", Boolean, nullable=False),
    Column("progress", AnyText, nullable=False),
    Column("error", AnyText),
    Column("result", JSON),
)

# Durations from Tableau's history, until the task that they are of has been applied.
lessons = Table(
    "lessons",
    metadata,
    Column("site", Text, primary_key=True),
    Column("task", Text, primary_key=True),
    Column("durations", JSON, nullable=False),
    Column("learnt_at", Time, nullable=False),
)

drift_findings = Table(
    "drift_findings",
    metadata,
    Column("environment", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("detail", AnyText, nullable=False),
    Column("found_at", Time, nullable=False),
    Column("told", Boolean, nullable=False),
)
