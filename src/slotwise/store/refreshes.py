"""Saves and finds the records of successful refreshes."""

from collections.abc import Collection, Iterable
from dataclasses import asdict

from sqlalchemy import Connection, Text, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.refreshes import RefreshRecord
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.runs.search import listed
from slotwise.store.tables.freshness import refreshes

_REFRESHES = BulkWriter(refreshes, replacing())


def save_refreshes(connection: Connection, records: Iterable[RefreshRecord]) -> None:
    _REFRESHES.write(connection, map(asdict, records))


def find_refreshes(
    connection: Connection, series: Collection[str], since: Instant
) -> list[RefreshRecord]:
    """Those that ended then or later, the first to end first."""
    query = select(refreshes).where(refreshes.c.ended_at >= since).order_by(refreshes.c.ended_at)
    rows = connection.execute(
        query.where(refreshes.c.series.in_(listed(connection, series, Text())))
    )
    return [RefreshRecord(*row) for row in rows]
