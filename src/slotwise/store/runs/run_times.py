"""Adds up how long each task has run lately, without loading any run."""

from sqlalchemy import Connection, func, select

from slotwise.core.model.clock import Instant
from slotwise.store.tables.work import runs


def run_times_s(
    connection: Connection, since: Instant, until: Instant, max_runs: int
) -> tuple[dict[str, float], Instant]:
    """Sum the time from start to end of the runs that ended in a period, by task or chain.

    If there are more than `max_runs`, the period starts later. So its start is returned too.
    """
    newest_first = (
        select(runs.c.ended_at)
        .where(runs.c.ended_at.between(since, until))
        .order_by(runs.c.ended_at.desc())
    )
    since = connection.scalar(newest_first.offset(max_runs).limit(1)) or since
    query = (
        select(runs.c.name, func.sum(runs.c.ended_at - runs.c.started_at))
        .where(runs.c.ended_at > since, runs.c.ended_at <= until, runs.c.started_at.is_not(None))
        .group_by(runs.c.name)
    )
    return {name: float(total_s) for name, total_s in connection.execute(query)}, since
