"""The latest run of each task or chain: the last that ended, and the last that was skipped."""

from collections.abc import Iterable

from sqlalchemy import Connection, and_, exists, func, or_, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Reason, Status
from slotwise.store.runs.search import unindexed
from slotwise.store.runs.storage import from_row
from slotwise.store.tables.work import runs


def last_ended_runs(connection: Connection, names: Iterable[str]) -> dict[str, Run]:
    """Return the last ended run of each of a few names, ignoring runs coalesced into others."""
    newest = [
        select(runs.c.id)
        .where(runs.c.name == name, runs.c.ended_at.is_not(None), runs.c.coalesced_into.is_(None))
        .order_by(runs.c.id.desc())
        .limit(1)
        .scalar_subquery()
        for name in names
    ]
    rows = connection.execute(select(runs).where(runs.c.id.in_(newest))) if newest else ()
    return {row.name: from_row(row) for row in rows}


def skipped_by_outages(connection: Connection, since: Instant | None) -> list[Run]:
    """Return the latest run of each name that an outage skipped, unless it has been made up for."""
    latest = (
        select(func.max(runs.c.id))
        .where(
            runs.c.status == Status.SKIPPED,
            runs.c.reason.in_([Reason.MISSED, Reason.SERVER_DOWN]),
            runs.c.parent_id.is_(None),
            *([] if since is None else [runs.c.ended_at >= since]),
        )
        .group_by(runs.c.name)
        .correlate(None)
    )
    other = runs.alias("other")
    same_name = other.c.name == runs.c.name
    did_work = or_(
        unindexed(other.c.status) == Status.SUCCEEDED,
        and_(unindexed(other.c.status) == Status.COALESCED, other.c.coalesced_into.is_(None)),
    )
    # A run that was asked for earlier, but began after the skip, saw the same data.
    earlier_work_began_at = (
        select(other.c.started_at)
        .where(same_name, other.c.id < runs.c.id, did_work)
        .order_by(other.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    query = select(runs).where(
        runs.c.id.in_(latest),
        runs.c.name.not_in(select(other.c.name).where(other.c.ended_at.is_(None))),
        ~exists().where(
            same_name, other.c.id > runs.c.id, or_(did_work, other.c.retry_of == runs.c.id)
        ),
        func.coalesce(earlier_work_began_at, 0.0) < runs.c.ended_at,
    )
    return [from_row(row) for row in connection.execute(query.order_by(runs.c.id))]
