"""Deletes old runs and external jobs. Estimates, usage, cursors and the run counter stay."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import Any, TypeAlias

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Row,
    Select,
    Table,
    delete,
    func,
    or_,
    select,
)

from slotwise.core.model.clock import NEVER, Instant
from slotwise.store.backups.archive import Archive
from slotwise.store.db.database import Database, Transaction
from slotwise.store.tables.ended_jobs import ended_jobs
from slotwise.store.tables.work import output_pieces, outputs, runs

History: TypeAlias = Table  # one of the two below, whose rows have an `id` and an `ended_at`

BATCH = 500
RUNS, EXTERNAL_JOBS = runs, ended_jobs
_COMPARED = {
    RUNS: ("id", "name", "status", "queued_at", "ended_at"),
    EXTERNAL_JOBS: ("id", "job_id", "result", "ended_at"),
}


def has_any_before(connection: Connection, table: History, cutoff: Instant) -> bool:
    return connection.scalar(select(1).where(table.c.ended_at < cutoff).limit(1)) is not None


def count_before(connection: Connection, table: History, cutoff: Instant) -> int:
    return connection.scalar(select(func.count()).where(table.c.ended_at < cutoff)) or 0


def backed_up_until(
    database: Database,
    archive: Archive,
    table: History,
    cutoff: Instant,
    should_continue: Callable[[], bool],
) -> Instant:
    """Return the latest time, up to `cutoff`, before which every ended row is in the backup.

    The backup's date is not enough, since a run's end may be stored some time after it happened. So
    the rows are compared.
    """
    saved = chain.from_iterable(archive.batches(table.name))
    copy = next(saved, None)
    for row in _ended_before(database, table, cutoff):
        if not should_continue():
            return -NEVER
        while copy and copy["id"] < row.id:
            copy = next(saved, None)
        if not copy or tuple(copy[name] for name in _COMPARED[table]) != tuple(row):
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


def batches_before(database: Database, table: History, cutoff: Instant) -> Iterator[list[int]]:
    """Yield ids in order of ending, so that a coalesced run never outlasts the one it points to."""
    query = select(table.c.id, table.c.ended_at).where(table.c.ended_at < cutoff)
    page = query = query.order_by(table.c.ended_at, table.c.id)
    while rows := _read(database, page):
        yield [row.id for row in rows]
        last_id, last_end = rows[-1].id, rows[-1].ended_at
        page = query.where(
            table.c.ended_at >= last_end, or_(table.c.ended_at > last_end, table.c.id > last_id)
        )


def delete_runs(transaction: Transaction, run_ids: Collection[int]) -> int:
    connection = transaction.connection
    for table in (outputs, output_pieces):
        connection.execute(delete(table).where(table.c.run_id.in_(run_ids)))
    return connection.execute(delete(runs).where(runs.c.id.in_(run_ids))).rowcount


def delete_external_jobs(transaction: Transaction, ids: Collection[int]) -> int:
    statement = delete(ended_jobs).where(ended_jobs.c.id.in_(ids))
    return transaction.connection.execute(statement).rowcount


def _links(referrer: FromClause, old: FromClause) -> tuple[ColumnElement[bool], ...]:
    return (
        referrer.c.coalesced_into == old.c.id,  # the run that did its work
        referrer.c.parent_id == old.c.id,  # its chain
        referrer.c.id == old.c.parent_id,  # its steps
        referrer.c.retry_of == old.c.id,  # the run that it retries
    )


def _ended_before(database: Database, table: History, cutoff: Instant) -> Iterator[Row[Any]]:
    """Yield the rows that ended before `cutoff` in order of id, using short transactions."""
    with database.read() as connection:
        old = select(table.c.id).where(table.c.ended_at < cutoff)
        # With `+ 0` the planner uses the index on ended_at, and does not scan all newer rows.
        last_id = connection.scalar(old.order_by((table.c.id + 0).desc()).limit(1)) or 0
    compared = select(*table.c[_COMPARED[table]])
    page = query = compared.where(table.c.id <= last_id).order_by(table.c.id)
    while rows := _read(database, page):
        yield from (row for row in rows if row.ended_at is not None and row.ended_at < cutoff)
        page = query.where(table.c.id > rows[-1].id)


def _read(database: Database, query: Select[Any]) -> list[Row[Any]]:
    with database.read() as connection:
        return list(connection.execute(query.limit(BATCH)))
