"""Which nodes there are, and when each was last heard from."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, select

from slotwise.core.clock import Instant
from slotwise.store.database import Transaction, upsert
from slotwise.store.tables.coordination import nodes

SILENT_AFTER_S = 20.0


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    keeper: str  # names its state folder, and so the commands that it can see


def heartbeat(transaction: Transaction, node: Identity, started_at: Instant, now: Instant) -> None:
    values = {**asdict(node), "started_at": started_at, "seen_at": now}
    transaction.connection.execute(
        upsert(transaction.connection, nodes)
        .values(values)
        .on_conflict_do_update(index_elements=["name"], set_=values)
    )


def keepers_heard_from(connection: Connection, now: Instant) -> set[str]:
    return set(
        connection.scalars(select(nodes.c.keeper).where(nodes.c.seen_at > now - SILENT_AFTER_S))
    )
