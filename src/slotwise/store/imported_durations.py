"""The durations that an import read. They wait here until their tasks have been applied."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, delete, select

from slotwise.core.model.clock import Instant
from slotwise.store.db.database import Transaction, upsert
from slotwise.store.tables.handover import imported_durations


def save_imported_durations(
    transaction: Transaction, durations: Iterable[tuple[str, float, Instant]], now: Instant
) -> None:
    by_name = defaultdict(list)
    for name, duration_s, ended_at in durations:
        by_name[name].append([duration_s, ended_at])
    delete_imported_durations(transaction, by_name, before=0.0)
    rows = [{**_key(name), "durations": runs, "learnt_at": now} for name, runs in by_name.items()]
    if rows:
        connection = transaction.connection
        connection.execute(upsert(connection, imported_durations).on_conflict_do_nothing(), rows)


def load_imported_durations(connection: Connection) -> list[tuple[str, float, Instant]]:
    rows = connection.execute(select(imported_durations))
    return [
        (f"{row.site}/{row.task}", took_s, end) for row in rows for took_s, end in row.durations
    ]


def delete_imported_durations(
    transaction: Transaction, names: Collection[str], before: Instant
) -> None:
    """Delete the durations of the named tasks, and any that were imported before `before`."""
    transaction.connection.execute(
        delete(imported_durations).where(imported_durations.c.learnt_at < before)
    )
    if names:
        named = (
            imported_durations.c.site == bindparam("site"),
            imported_durations.c.task == bindparam("task"),
        )
        transaction.connection.execute(
            delete(imported_durations).where(*named), list(map(_key, names))
        )


def _key(name: str) -> dict[str, str]:
    site, _, task = name.partition("/")
    return {"site": site, "task": task}
