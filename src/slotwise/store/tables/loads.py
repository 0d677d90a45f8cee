"""The tables of loads. Only the leader writes these."""

from sqlalchemy import JSON, BigInteger, Column, Index, Table, Text

from slotwise.store.tables.base import AnyText, Id, Time, metadata

table_states = Table(
    "table_states",
    metadata,
    Column("key", Text, primary_key=True),
    Column("state", JSON, nullable=False),
    Column("revision", BigInteger, nullable=False, server_default="0", index=True),
)

loads = Table(
    "loads",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("source", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("name", Text, nullable=False),  # source/table, as it was spelt
    Column("outcome", Text, nullable=False),
    Column("loaded_at", Time, nullable=False),
    Column("heard_at", Time, nullable=False, index=True),
    Column("way", Text, nullable=False),
    Column("version", AnyText),
    Column("actor", Text),
    Column("task", Text),
    Column("run_id", BigInteger),
    Index(None, "key", "id"),
    Index(None, "source", "id"),
)

# The keys of the reports that have been heard, by which a repeat is known.
report_keys = Table(
    "report_keys",
    metadata,
    Column("key", Text, primary_key=True),
    Column("heard_at", Time, nullable=False, index=True),
)
