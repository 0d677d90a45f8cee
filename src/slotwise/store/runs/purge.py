"""Deletes old runs. Estimates, usage, cursors and the run counter are in other tables, and stay."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Row, Select, delete, func, or_, select

from slotwise.core.model.clock import NEVER, Instant
from slotwise.store.backups.archive import Archive
from slotwise.store.db.database import Database, Transaction
from slotwise.store.tables.work import output_pieces, outputs, runs

BATCH = 500
_COMPARED = (runs.c.id, runs.c.name, runs.c.status, runs.c.queued_at, runs.c.ended_at)


def has_runs_before(connection: Connection, cutoff: Instant) -> bool:
    return connection.scalar(select(1).where(runs.c.ended_at < cutoff).limit(1)) is not None


def count_runs_before(connection: Connection, cutoff: Instant) -> int:
    return connection.scalar(select(func.count()).where(runs.c.ended_at < cutoff)) or 0


def backed_up_until(
    database: Database, archive: Archive, cutoff: Instant, should_continue: Callable[[], bool]
) -> Instant:
    """Return the latest time, up to `cutoff`, before which every ended run is in the backup.

    The backup's date is not enough, since a run's end may be stored some time after it happened. So
    the rows are compared.
    """
    saved = chain.from_iterable(archive.batches("runs"))
    copy = next(saved, None)
    for row in _ended_before(database, cutoff):
        if not should_continue():
            return -NEVER
        while copy and copy["id"] < row.id:
            copy = next(saved, None)
        if not copy or tuple(copy[column.name] for column in _COMPARED) != tuple(row):
            cutoff = min(cutoff, row.ended_at)
    return cutoff


def referenced_run_ids(connection: Connection, cutoff: Instant) -> set[int]:
    """Return the runs that ended before `cutoff`, but that a run which is kept still needs."""
    referrer, old = runs.alias("needing"), runs.alias("needed")

    def needed_by(condition: ColumnElement[bool]) -> set[int]:
        queries = (
            select(old.c.id)
            .join_from(referrer, old, link)
            .where(condition, old.c.ended_at < cutoff)
            for link in _links(referrer, old)
        )
        return {run_id for query in queries for run_id in connection.scalars(query)}

    found = needed_by(or_(referrer.c.ended_at.is_(None), referrer.c.ended_at >= cutoff))
    unvisited = list(found)
    while unvisited:
        batch, unvisited = unvisited[:BATCH], unvisited[BATCH:]
        more = needed_by(referrer.c.id.in_(batch)) - found
        found |= more
        unvisited += more
    return found


def batches_before(database: Database, cutoff: Instant) -> Iterator[list[int]]:
    """Yield ids in order of ending, so that a coalesced run never outlasts the one it points to."""
    query = select(runs.c.id, runs.c.ended_at).where(runs.c.ended_at < cutoff)
    page = query = query.order_by(runs.c.ended_at, runs.c.id)
    while rows := _read(database, page):
        yield [row.id for row in rows]
        last_id, last_end = rows[-1].id, rows[-1].ended_at
        page = query.where(
            runs.c.ended_at >= last_end, or_(runs.c.ended_at > last_end, runs.c.id > last_id)
        )


def delete_runs(transaction: Transaction, run_ids: Collection[int]) -> int:
    connection = transaction.connection
    for table in (outputs, output_pieces):
        connection.execute(delete(table).where(table.c.run_id.in_(run_ids)))
    return connection.execute(delete(runs).where(runs.c.id.in_(run_ids))).rowcount


def _links(referrer: FromClause, old: FromClause) -> tuple[ColumnElement[bool], ...]:
    return (
        referrer.c.coalesced_into == old.c.id,  # the run that did its work
        referrer.c.parent_id == old.c.id,  # its chain
        referrer.c.id == old.c.parent_id,  # its steps
        referrer.c.retry_of == old.c.id,  # the run that it retries
    )


def _ended_before(database: Database, cutoff: Instant) -> Iterator[Row[Any]]:
    """Yield the runs that ended before `cutoff` in order of id, using short transactions."""
    with database.read() as connection:
        old = select(runs.c.id).where(runs.c.ended_at < cutoff)
        # With `+ 0` the planner uses the index on ended_at, and does not scan all newer runs.
        last_id = connection.scalar(old.order_by((runs.c.id + 0).desc()).limit(1)) or 0
    page = query = select(*_COMPARED).where(runs.c.id <= last_id).order_by(runs.c.id)
    while rows := _read(database, page):
        yield from (row for row in rows if row.ended_at is not None and row.ended_at < cutoff)
        page = query.where(runs.c.id > rows[-1].id)


def _read(database: Database, query: Select[Any]) -> list[Row[Any]]:
    with database.read() as connection:
        return list(connection.execute(query.limit(BATCH)))
