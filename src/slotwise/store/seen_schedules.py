"""Tableau's schedules as they were last read."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, update

from slotwise.core.model.clock import Instant
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.handover import seen_schedules as table

_SEEN = BulkWriter(table, replacing())


@dataclass(frozen=True)
class SeenSchedule:
    environment: str
    id: str
    name: str
    active: bool
    work: dict[str, str]  # the site of each task that runs at its times, by Tableau's id
    seen_at: Instant


def load_seen(connection: Connection, environment: str) -> dict[str, SeenSchedule]:
    rows = connection.execute(select(table).filter_by(environment=environment))
    return {row.id: SeenSchedule(**row._asdict()) for row in rows}


def save_seen(
    transaction: Transaction, environment: str, seen: Iterable[SeenSchedule], as_of: Instant
) -> None:
    """Replace what was seen before `as_of`. A cutover may have seen a schedule since."""
    connection = transaction.connection
    connection.execute(
        delete(table).filter_by(environment=environment).where(table.c.seen_at <= as_of)
    )
    newer = load_seen(connection, environment)
    _SEEN.write(connection, (vars(it) for it in seen if it.id not in newer))


def note_state(
    transaction: Transaction, environment: str, id: str, now: Instant, *, active: bool
) -> None:
    one = update(table).filter_by(environment=environment, id=id)
    transaction.connection.execute(one.values(active=active, seen_at=now))
