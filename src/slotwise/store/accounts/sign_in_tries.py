"""Recent tries at signing in, counted for all nodes together."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, insert, select

from slotwise.core.model.clock import Instant
from slotwise.store.db.database import Transaction
from slotwise.store.tables.access import sign_in_tries as tries


def recent_tries(connection: Connection, counter: str, since: Instant) -> list[Instant]:
    """The times of a counter's tries, newest first."""
    query = select(tries.c.at).where(tries.c.counter == counter, tries.c.at > since)
    return list(connection.scalars(query.order_by(tries.c.at.desc())))


def record_try(
    transaction: Transaction, counters: Collection[str], now: Instant, forget_before: Instant
) -> list[int]:
    """Count one try on each counter. Returns the ids of the new rows, for `forget_tries`."""
    transaction.connection.execute(delete(tries).where(tries.c.at <= forget_before))
    rows = [{"counter": counter, "at": now} for counter in counters]
    return list(transaction.connection.scalars(insert(tries).returning(tries.c.id), rows))


def forget_tries(transaction: Transaction, ids: Collection[int]) -> None:
    transaction.connection.execute(delete(tries).where(tries.c.id.in_(ids)))
