"""The tables of what set-up files have said, which the next file is merged against."""

from sqlalchemy import JSON, BigInteger, Column, Table, Text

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

# Each version that an export had, where that is not what a file last said.
exported_definitions = Table(
    "exported_definitions",
    metadata,
    Column("section", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("body", JSON, nullable=False),
    Column("last_audit_id", BigInteger, nullable=False),  # renames after this one came later
)

# Why a node's start-up file was not applied.
file_conflicts = Table(
    "file_conflicts",
    metadata,
    Column("node", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("conflicts", JSON, nullable=False),
)

applied_files = Table(
    "applied_files",
    metadata,
    Column("node", Text, primary_key=True),
    Column("digest", Text, nullable=False),
)
