"""Keeps external jobs for a week after they end."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, insert, select

from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.jobs import EndedJob
from slotwise.store.tables.ended_jobs import ended_jobs

KEPT_S = 7 * DAY

_ENDED = TypeAdapter(EndedJob)


def save_ended_jobs(connection: Connection, ended: Sequence[EndedJob]) -> None:
    """Add these, without their titles, which nothing needs. Old ones go at the same time."""
    if ended:
        untitled = (replace(it, job=replace(it.job, title="")) for it in ended)
        rows = [_ENDED.dump_python(it, mode="json") for it in untitled]
        connection.execute(insert(ended_jobs), rows)
        is_old = ended_jobs.c.ended_at < ended[-1].ended_at - KEPT_S
        connection.execute(delete(ended_jobs).where(is_old))


def ended_since(connection: Connection, since: Instant, limit: int) -> list[EndedJob]:
    """Return the last to end first."""
    query = select(ended_jobs).where(ended_jobs.c.ended_at >= since)
    rows = connection.execute(query.order_by(ended_jobs.c.ended_at.desc()).limit(limit))
    return [_ENDED.validate_python(row._asdict()) for row in rows]
