"""Who may use Slotwise, and what each node brought with it when it started."""

from sqlalchemy import JSON, Column, Table, Text

from slotwise.store.tables.base import Time, metadata

clients = Table(
    "clients",
    metadata,
    Column("token_hash", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("sites", JSON, nullable=False),
    Column("expires_at", Time),
    Column("keeper", Text, unique=True),  # set for the admin token of a state folder
)

applied_files = Table(
    "applied_files",
    metadata,
    Column("node", Text, primary_key=True),
    Column("digest", Text, nullable=False),
)
