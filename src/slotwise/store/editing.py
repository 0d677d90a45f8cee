"""What the pages for editing read: one document with its version, and how runs of a name went."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, select

from slotwise.config.keys import Key
from slotwise.core.runs import Run
from slotwise.store.runs import from_row
from slotwise.store.tables.work import definitions, runs


def load_document(connection: Connection, key: Key) -> tuple[dict[str, Any], int] | None:
    """The body, and the revision of the edit that last wrote it."""
    row = connection.execute(
        select(definitions.c.body, definitions.c.revision).where(
            definitions.c.section == key.section,
            definitions.c.site == (key.site or ""),
            definitions.c.name == key.name,
        )
    ).first()
    return None if row is None else (row.body, row.revision)


def last_ended_runs(connection: Connection, names: Iterable[str]) -> dict[str, Run]:
    """For a page of names. A run that was coalesced into another has no result of its own."""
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
