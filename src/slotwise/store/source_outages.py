"""Reads which sources are down, without loading the rest of the state."""

from sqlalchemy import Connection, select

from slotwise.core.model.clock import Instant
from slotwise.store.tables.work import source_states


def source_outages(connection: Connection) -> dict[str, Instant]:
    """Return since when each of them is down, by name."""
    rows = connection.execute(select(source_states).order_by(source_states.c.name))
    return {row.name: row.state["down_since"] for row in rows if "down_since" in row.state}
