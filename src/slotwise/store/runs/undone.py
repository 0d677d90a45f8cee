"""Whether the work of an ended run is still to do. A catch-up and a retry of many both ask here."""

from collections.abc import Collection
from enum import StrEnum

from sqlalchemy import BigInteger, Connection, and_, case, exists, func, or_, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason, Status
from slotwise.store.runs.search import listed, unindexed
from slotwise.store.runs.storage import get_runs
from slotwise.store.tables.work import runs


class MadeUp(StrEnum):
    """What has made up for a run."""

    DONE = "done"
    LIVE = "live"
    RETRIED = "retried"


def skipped_by_outages(connection: Connection, since: Instant | None) -> list[Run]:
    """Return the latest run of each name that an outage skipped, unless it has been made up for."""
    latest = select(func.max(runs.c.id)).where(
        runs.c.status == Status.SKIPPED,
        runs.c.reason.in_([Reason.MISSED, Reason.SERVER_DOWN]),
        runs.c.parent_id.is_(None),
        *([] if since is None else [runs.c.ended_at >= since]),
    )
    ids = set(connection.scalars(latest.group_by(runs.c.name)))
    return get_runs(connection, sorted(ids - made_up_for(connection, ids).keys()))


def made_up_for(connection: Connection, run_ids: Collection[int]) -> dict[int, MadeUp]:
    """Return those of the runs that need not be repeated, and why."""
    other = runs.alias("other")
    same_name, status = other.c.name == runs.c.name, unindexed(other.c.status)
    did_work = or_(
        status == Status.SUCCEEDED,
        and_(status == Status.COALESCED, other.c.coalesced_into.is_(None)),
        # A chain that finds nothing new to load has not run the later step that failed before.
        and_(
            other.c.reason == Reason.NOTHING_TO_DO,
            other.c.started_at.is_not(None),
            or_(runs.c.kind != Kind.CHAIN, runs.c.status == Status.SKIPPED),
        ),
    )
    # A run that was asked for earlier, but began after this one's end, saw the same data.
    earlier_work_began_at = (
        select(other.c.started_at)
        .where(same_name, other.c.id < runs.c.id, did_work)
        .order_by(other.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    live_names = select(other.c.name).where(other.c.ended_at.is_(None))
    how = case(
        (exists().where(same_name, other.c.id > runs.c.id, did_work), MadeUp.DONE.value),
        (earlier_work_began_at >= runs.c.ended_at, MadeUp.DONE.value),
        (runs.c.name.in_(live_names), MadeUp.LIVE.value),
        (exists().where(other.c.retry_of == runs.c.id), MadeUp.RETRIED.value),
    )
    query = select(runs.c.id, how).where(runs.c.id.in_(listed(connection, run_ids, BigInteger())))
    return {run_id: MadeUp(found) for run_id, found in connection.execute(query) if found}
