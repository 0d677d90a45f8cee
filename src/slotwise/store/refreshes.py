"""Saves, finds and deletes the records of successful refreshes."""

from collections.abc import Collection, Iterable
from dataclasses import asdict

from sqlalchemy import Connection, Text, delete, select, tuple_

from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.refreshes import RefreshRecord
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.runs.purge import BATCH
from slotwise.store.runs.search import listed
from slotwise.store.tables.freshness import refreshes

KEPT_S = 35 * DAY  # no report looks back more than 30 days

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


def delete_refreshes(transaction: Transaction, cutoff: Instant) -> bool:
    """Delete one batch of those that ended before `cutoff`. Returns whether there may be more."""
    old = select(*refreshes.primary_key).where(refreshes.c.ended_at < cutoff).limit(BATCH)
    statement = delete(refreshes).where(tuple_(*refreshes.primary_key).in_(old))
    return transaction.connection.execute(statement).rowcount == BATCH
