"""Reads the times and counts behind charts, advice and metrics, without loading whole runs."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.state import UsageBucket
from slotwise.core.model.status import ACTIVE
from slotwise.core.queue.usage import BUCKET_S
from slotwise.store.runs.storage import from_row
from slotwise.store.tables.work import runs, usage

MAX_WAITS = 10_000


class RunOutline(NamedTuple):
    """The few columns that statistics need. They are far quicker to read than a whole run."""

    id: int
    environment: str | None
    started_at: Instant | None
    ended_at: Instant | None


_OUTLINES = select(*(runs.c[name] for name in RunOutline._fields))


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
    Only the latest `MAX_WAITS` waits are read. They leave out any wait for data.
    """
    is_recent, group = runs.c.ended_at.between(since, until), (runs.c.environment, runs.c.status)
    counted = connection.execute(select(*group, func.count()).where(is_recent).group_by(*group))
    counts = {(environment, status): count for environment, status, count in counted}
    in_line_since = func.coalesce(runs.c.released_at, runs.c.queued_at)
    started = select(runs.c.environment, runs.c.started_at - in_line_since).where(
        is_recent, runs.c.started_at.is_not(None)
    )
    waits_s = defaultdict(list)
    for environment, wait_s in connection.execute(
        started.order_by(runs.c.ended_at.desc()).limit(MAX_WAITS)
    ):
        waits_s[environment].append(wait_s)
    return counts, {environment: sorted(each) for environment, each in waits_s.items()}


def usage_between(
    connection: Connection, since: Instant, until: Instant
) -> dict[UsageBucket, float]:
    """Return the seconds used in each quarter of an hour that lies wholly in a period."""
    query = select(usage.c.environment, usage.c.site, usage.c.start, usage.c.seconds)
    rows = connection.execute(query.where(usage.c.start.between(int(since), int(until) - BUCKET_S)))
    return {UsageBucket(*key): seconds for *key, seconds in rows}


def metered_since(
    connection: Connection, environment: str, sites: Collection[str]
) -> list[tuple[str, Instant]]:
    """Return the site of each job that is being charged, and since when its time is not stored."""
    rows = connection.execute(select(runs).where(runs.c.status.in_(ACTIVE)))
    return [
        (row.site, attempt.charged_until)
        for row in rows
        if row.environment == environment and row.site in sites
        if (attempt := from_row(row).attempt) and attempt.charged_until is not None
        if attempt.unconfirmed_since is None
    ]
