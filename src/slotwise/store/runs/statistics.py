"""Reads the times and counts behind charts, advice and metrics, without loading whole runs."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from slotwise.core.model.clock import Instant
from slotwise.store.runs.search import RunFilter, RunVisibility, filter_conditions
from slotwise.store.tables.work import runs

MAX_WAITS = 10_000


class RunOutline(NamedTuple):
    """The few columns that statistics need. They are far quicker to read than a whole run."""

    id: int
    environment: str | None
    site: str
    kind: str
    reason: str | None
    queued_at: Instant
    started_at: Instant | None
    ended_at: Instant | None


_OUTLINES = select(*(runs.c[name] for name in RunOutline._fields))


def find_outlines(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None, limit: int
) -> list[RunOutline]:
    """Return outlines of the runs that match, newest first."""
    query = _OUTLINES.where(*filter_conditions(connection, wanted, visibility))
    if wanted.statuses:
        query = query.where(runs.c.status.in_(wanted.statuses))
    rows = connection.execute(query.order_by(runs.c.id.desc()).limit(limit))
    return [RunOutline(*row) for row in rows]


def ended_between(
    connection: Connection, since: Instant, until: Instant, limit: int
) -> list[RunOutline]:
    """Return the last to end first. `until` keeps out runs dated by a clock that was ahead."""
    query = _OUTLINES.where(runs.c.ended_at.between(since, until))
    rows = connection.execute(query.order_by(runs.c.ended_at.desc()).limit(limit))
    return [RunOutline(*row) for row in rows]


def recent_ends(
    connection: Connection, since: Instant, until: Instant
) -> tuple[dict[tuple[str, str], int], dict[str, list[float]]]:
    """Summarise the runs that ended in a period.

    Returns their counts by environment and status, and their waits by environment, shortest first.
    Only the latest `MAX_WAITS` waits are read.
    """
    is_recent, group = runs.c.ended_at.between(since, until), (runs.c.environment, runs.c.status)
    counted = connection.execute(select(*group, func.count()).where(is_recent).group_by(*group))
    counts = {(environment, status): count for environment, status, count in counted}
    started = select(runs.c.environment, runs.c.started_at - runs.c.queued_at).where(
        is_recent, runs.c.started_at.is_not(None)
    )
    waits_s = defaultdict(list)
    for environment, wait_s in connection.execute(
        started.order_by(runs.c.ended_at.desc()).limit(MAX_WAITS)
    ):
        waits_s[environment].append(wait_s)
    return counts, {environment: sorted(each) for environment, each in waits_s.items()}
