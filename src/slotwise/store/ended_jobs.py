"""Saves and reads the record of external jobs that have ended."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Column, Connection, Row, Select, delete, or_, select, tuple_

from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.jobs import EndedJob, OwnJob
from slotwise.store.db.bulk import BulkWriter, Insert, replacing
from slotwise.store.db.database import Database
from slotwise.store.tables.ended_jobs import ended_jobs, own_jobs
from slotwise.store.tables.handover import imported_durations

CLAIMS_KEPT_S = 14 * DAY  # a week for the job to end, and the week that lists go back
_IDS_PER_QUERY = 1000
_FIRST_BATCH, _LARGEST_BATCH = 64, 2048


class Place(NamedTuple):
    """A job's place in the order of creation."""

    created_at: Instant
    key: str  # among the jobs of one second

    @staticmethod
    def of(environment: str, job_id: str, created_at: Instant) -> "Place":
        return Place(created_at, f"{job_id}/{environment}")


def _until_settled(statement: Insert) -> Insert:
    replaced = ("site", "job", "created_at", "ended_at", "result")
    return statement.on_conflict_do_update(
        index_elements=[ended_jobs.c.job_id, ended_jobs.c.environment],
        set_={name: statement.excluded[name] for name in replaced},
        where=ended_jobs.c.result.is_(None),
    )


_ENDED = TypeAdapter(EndedJob)
_ENDED_JOBS = BulkWriter(ended_jobs, _until_settled)
_OWN_JOBS = BulkWriter(own_jobs, replacing())


def save_own_jobs(connection: Connection, claimed: Sequence[OwnJob]) -> None:
    """Add these. Old ones go at the same time."""
    if claimed:
        distinct = {(it.environment, it.job_id): it._asdict() for it in claimed}
        _OWN_JOBS.write(connection, distinct.values())
        is_old = own_jobs.c.claimed_at < claimed[-1].claimed_at - CLAIMS_KEPT_S
        connection.execute(delete(own_jobs).where(is_old))


def save_ended_jobs(connection: Connection, ended: Sequence[EndedJob]) -> None:
    """Add these, apart from our own. A job with a result replaces its row without one."""
    for environment in {it.environment for it in ended}:
        there = (it for it in ended if it.environment == environment)
        by_id = {it.job.id: it for it in sorted(there, key=lambda it: it.result is not None)}
        ours = own_among(connection, environment, list(by_id))
        _ENDED_JOBS.write(connection, (_to_row(it) for id, it in by_id.items() if id not in ours))


def own_among(connection: Connection, environment: str, job_ids: Sequence[str]) -> set[str]:
    query = select(own_jobs.c.job_id).where(own_jobs.c.environment == environment)
    return {row.job_id for row in _having(connection, query, own_jobs.c.job_id, job_ids)}


def settled_among(connection: Connection, environment: str, job_ids: Sequence[str]) -> set[str]:
    """Those of the jobs that are recorded with their results."""
    query = select(ended_jobs.c.job_id).where(
        ended_jobs.c.environment == environment, ended_jobs.c.result.is_not(None)
    )
    return {row.job_id for row in _having(connection, query, ended_jobs.c.job_id, job_ids)}


def seeds_of(connection: Connection, names: Collection[str]) -> list[tuple[str, float, Instant]]:
    """The durations that an import read for these tasks, and that they have not learnt yet."""
    key = tuple_(imported_durations.c.site, imported_durations.c.task)
    query = select(imported_durations).where(key.in_([name.split("/", 1) for name in names]))
    rows = connection.execute(query)
    return [(f"{it.site}/{it.task}", took_s, end) for it in rows for took_s, end in it.durations]


def ended_since(connection: Connection, since: Instant, limit: int) -> list[EndedJob]:
    """Return the last to end first."""
    query = select(ended_jobs).where(ended_jobs.c.ended_at >= since)
    rows = connection.execute(query.order_by(ended_jobs.c.ended_at.desc()).limit(limit))
    return list(map(_from_row, rows))


def newest_first(
    database: Database, site: str | None, since: Instant | None, before: Place | None
) -> Iterator[EndedJob]:
    """Yield the jobs of one site, or of all, by `Place`. No connection is held between batches."""
    created_at = ended_jobs.c.created_at
    key = ended_jobs.c.job_id.concat("/").concat(ended_jobs.c.environment)
    key = key if database.is_sqlite else key.collate("C")  # which is how Python compares
    query = select(ended_jobs).order_by(created_at.desc(), key.desc())
    if site is not None:
        query = query.where(ended_jobs.c.site == site)
    if since is not None:
        query = query.where(created_at >= since)
    size = _FIRST_BATCH
    while True:
        page = query
        if before:
            is_before = or_(created_at < before.created_at, key < before.key)
            page = query.where(created_at <= before.created_at, is_before)
        with database.read() as connection:
            rows = connection.execute(page.limit(size)).all()
        yield from map(_from_row, rows)
        if len(rows) < size:
            return
        before = Place.of(rows[-1].environment, rows[-1].job_id, rows[-1].created_at)
        size = min(4 * size, _LARGEST_BATCH)


def _having(
    connection: Connection, query: Select[Any], column: Column[str], values: Sequence[str]
) -> Iterator[Row[Any]]:
    for at in range(0, len(values), _IDS_PER_QUERY):
        yield from connection.execute(query.where(column.in_(values[at : at + _IDS_PER_QUERY])))


def _to_row(ended: EndedJob) -> dict[str, Any]:
    row: dict[str, Any] = _ENDED.dump_python(ended, mode="json")
    return row | {"job_id": ended.job.id, "created_at": ended.job.created_at}


def _from_row(row: Row[Any]) -> EndedJob:
    return _ENDED.validate_python(row._asdict())
