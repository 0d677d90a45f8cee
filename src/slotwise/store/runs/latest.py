"""The last run of each task or chain that has ended."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from slotwise.core.model.runs import Run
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
