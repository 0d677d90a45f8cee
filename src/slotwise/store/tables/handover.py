"""The tables of a handover from Tableau: errands, what imports found, and drift."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Table, Text

from slotwise.store.tables.base import AnyText, Time, metadata

# Work that goes on after its request. It is stored so that any node can show its progress.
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
    Column("holder", Text),  # the id of the process that does it
)

import_records = Table(
    "import_records",
    metadata,
    Column("environment", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("addresses", JSON, nullable=False),
    Column("steps", JSON, nullable=False),
    Column("read_at", Time, nullable=False),
    Column("applied_in", BigInteger),
    Column("base", JSON(none_as_null=True)),
)

# Tableau's schedules as they were last read, so that a page need not ask Tableau.
seen_schedules = Table(
    "seen_schedules",
    metadata,
    Column("environment", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("work", JSON, nullable=False),
    Column("seen_at", Time, nullable=False),
)

# Durations from Tableau's history, kept until their task has been applied.
imported_durations = Table(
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
    Column("site", Text),
    Column("settles", JSON(none_as_null=True)),
)
