"""The tables of what set-up files have said, which the next file is merged against."""

from sqlalchemy import JSON, Column, Table, Text

from slotwise.store.tables.base import metadata

file_records = Table(
    "file_records",
    metadata,
    Column("section", Text, primary_key=True),
    Column("name", Text, primary_key=True),  # as the file has it
    Column("renamed_to", Text, index=True),  # the record's, to find it by its definition's name
    Column("record", JSON, nullable=False),
)

# What the start-up file said when it was last applied.
served_definitions = Table(
    "served_definitions",
    metadata,
    Column("section", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("body", JSON, nullable=False),
)

# Why the file of the latest start was not applied.
file_conflicts = Table(
    "file_conflicts",
    metadata,
    Column("section", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("node", Text, nullable=False),
    Column("conflicts", JSON, nullable=False),
)

applied_files = Table(
    "applied_files",
    metadata,
    Column("node", Text, primary_key=True),
    Column("digest", Text, nullable=False),
)
