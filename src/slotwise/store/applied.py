"""The file that each node last applied as it started."""

from sqlalchemy import Connection, select

from slotwise.store.database import Transaction, upsert
from slotwise.store.tables.access import applied_files


def last_applied(connection: Connection, node: str) -> str | None:
    query = select(applied_files.c.digest).where(applied_files.c.node == node)
    digest: str | None = connection.scalar(query)
    return digest


def note_applied(transaction: Transaction, node: str, digest: str) -> None:
    transaction.connection.execute(
        upsert(transaction.connection, applied_files)
        .values(node=node, digest=digest)
        .on_conflict_do_update(index_elements=["node"], set_={"digest": digest})
    )
