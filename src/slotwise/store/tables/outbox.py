"""Messages that are yet to be sent."""

from sqlalchemy import JSON, Column, Table

from slotwise.store.tables.base import Id, metadata

notices = Table(
    "notices",
    metadata,
    Column("id", Id, primary_key=True),
    Column("notice", JSON, nullable=False),
)
