"""The tables of Tableau's content and of refreshes. Only the leader writes these."""

from sqlalchemy import JSON, BigInteger, Column, Table, Text

from slotwise.store.tables.base import AnyText, Time, metadata

content_states = Table(
    "content_states",
    metadata,
    Column("environment", Text, primary_key=True),
    Column("site", Text, primary_key=True),
    Column("id", AnyText, primary_key=True),
    Column("state", JSON, nullable=False),
    Column("revision", BigInteger, nullable=False, server_default="0", index=True),
)

refreshes = Table(
    "refreshes",
    metadata,
    Column("series", Text, primary_key=True),
    Column("started_at", Time, primary_key=True),
    Column("ended_at", Time, nullable=False, index=True),
    Column("behind_since", Time),
)
