"""The tables of the backups that were made, and of how the last backup and purge went."""

from sqlalchemy import BigInteger, Boolean, Column, Table, Text

from slotwise.store.tables.base import AnyText, Time, metadata

# A row says only where to look. The file may be on another node, or gone.
backups = Table(
    "backups",
    metadata,
    Column("id", Text, primary_key=True),  # also in the file's manifest
    Column("made_at", Time, nullable=False),
    Column("occasion", Text, nullable=False),
    Column("node", Text, nullable=False),
    Column("path", AnyText, nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
)

# How the last scheduled backup and the last purge went.
housekeeping_results = Table(
    "chores",
    metadata,
    Column("name", Text, primary_key=True),
    Column("at", Time, nullable=False),
    Column("done", Boolean, nullable=False),
    Column("detail", AnyText, nullable=False),
)
