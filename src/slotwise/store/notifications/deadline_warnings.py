"""Warnings of lateness. The table's key ensures that each is sent once, by whichever node."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.notices import Notice
from slotwise.store.db.database import Transaction, upsert
from slotwise.store.notifications.outbox import add_notices
from slotwise.store.tables.outbox import deadline_warnings as warnings


def sent_warnings(connection: Connection) -> set[tuple[str, Instant]]:
    """The name and the deadline of each warning that has been sent."""
    return {(row.name, row.ready_by) for row in connection.execute(select(warnings))}


def warn_once(transaction: Transaction, notices: Iterable[tuple[Instant, Notice]]) -> None:
    """Send the notices that are new. Each is given with the deadline that it is about."""
    connection = transaction.connection
    claim = upsert(connection, warnings).on_conflict_do_nothing().returning(warnings.c.name)
    new = []
    for ready_by, notice in notices:
        row = {"site": notice.site or "", "name": notice.name, "ready_by": int(ready_by)}
        if connection.execute(claim, row).first():
            new.append(notice)
    add_notices(transaction, new)


def forget(transaction: Transaction, before: Instant) -> None:
    transaction.connection.execute(delete(warnings).where(warnings.c.ready_by < int(before)))
