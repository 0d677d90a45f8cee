"""Deletes old loads, except each table's latest, and the keys of old reports."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, Select, delete, exists, func, select

from slotwise.core.model.clock import Instant
from slotwise.store.backups.archive import Archive
from slotwise.store.db.database import Database, Transaction
from slotwise.store.runs.purge import BATCH
from slotwise.store.tables.loads import loads, report_keys

LOADS = loads


def has_any_before(connection: Connection, cutoff: Instant) -> bool:
    return connection.scalar(_replaced_before(cutoff).limit(1)) is not None


def backed_up_until(database: Database, archive: Archive, cutoff: Instant) -> Instant:
    """Return the latest time, up to `cutoff`, before which every load is in the backup.

    Loads are stored in the order of their ids and never change, so the last id tells.
    """
    last_id = max((rows[-1]["id"] for rows in archive.batches(loads.name)), default=0)
    with database.read() as connection:
        first = connection.scalar(select(func.min(loads.c.heard_at)).where(loads.c.id > last_id))
    return cutoff if first is None else min(first, cutoff)


def batches_before(database: Database, cutoff: Instant) -> Iterator[list[int]]:
    with database.read() as connection:  # so that the last batch does not scan all newer rows
        last_id = connection.scalar(
            select(func.max(loads.c.id + 0)).where(loads.c.heard_at < cutoff)
        )
    query = _replaced_before(cutoff).where(loads.c.id <= (last_id or 0)).order_by(loads.c.id)
    ids = [0]
    while True:
        with database.read() as connection:
            ids = list(connection.scalars(query.where(loads.c.id > ids[-1]).limit(BATCH)))
        if not ids:
            return
        yield ids


def delete_loads(transaction: Transaction, ids: Collection[int]) -> int:
    return transaction.connection.execute(delete(loads).where(loads.c.id.in_(ids))).rowcount


def delete_report_keys(transaction: Transaction, cutoff: Instant) -> bool:
    """Delete one batch. Returns whether there may be more."""
    old = select(report_keys.c.key).where(report_keys.c.heard_at < cutoff).limit(BATCH)
    statement = delete(report_keys).where(report_keys.c.key.in_(old))
    return transaction.connection.execute(statement).rowcount == BATCH


def _replaced_before(cutoff: Instant) -> Select[int]:
    later = loads.alias("later")
    is_replaced = exists().where(later.c.key == loads.c.key, later.c.id > loads.c.id)
    return select(loads.c.id).where(loads.c.heard_at < cutoff, is_replaced)
