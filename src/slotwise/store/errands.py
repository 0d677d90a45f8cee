"""The progress and results of errands: work that goes on after the request that began it."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from slotwise.core.model.clock import Instant
from slotwise.store.db.database import Transaction
from slotwise.store.tables.handover import errands


@dataclass(frozen=True, slots=True)
class Errand:
    id: str
    kind: str
    environment: str
    actor: str
    started_at: Instant
    heard_at: Instant  # when its node last reported on it
    holder: str | None  # the id of the process that does it
    ended: bool = False
    progress: str = "Starting"
    error: str | None = None


def add(transaction: Transaction, errand: Errand, keep: int) -> None:
    """Record a new errand, and delete all but the latest `keep` of its kind."""
    connection = transaction.connection
    connection.execute(insert(errands), asdict(errand))
    old = [each.id for each in latest(connection) if each.kind == errand.kind][keep:]
    connection.execute(delete(errands).where(errands.c.id.in_(old)))


def change(transaction: Transaction, id: str, **values: object) -> None:
    transaction.connection.execute(update(errands).where(errands.c.id == id).values(**values))


def latest(connection: Connection) -> list[Errand]:
    columns = [errands.c[field.name] for field in fields(Errand)]
    rows = connection.execute(select(*columns).order_by(errands.c.started_at.desc()))
    return [Errand(*row) for row in rows]


def result(connection: Connection, id: str) -> Any:
    return connection.scalar(select(errands.c.result).where(errands.c.id == id))
