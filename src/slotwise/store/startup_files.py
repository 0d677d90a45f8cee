"""What the nodes' start-up files said when they were applied, or why they were not."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, or_, select

from slotwise.config.keys import Body, Documents, Key
from slotwise.core.model.clock import Instant
from slotwise.store.cluster.nodes import members
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.file_records import delete_keys
from slotwise.store.tables.files import applied_files, file_conflicts, served_definitions

_SERVED = BulkWriter(served_definitions, replacing())
_CONFLICTS = BulkWriter(file_conflicts, replacing())
_APPLIED_FILES = BulkWriter(applied_files, replacing())


class UnappliedFile(NamedTuple):
    node: str
    digest: str
    conflicts: list[Any]  # as they were when the node started


def last_applied(connection: Connection, node: str) -> str | None:
    """The digest of this node's start-up file, as it was when it was last applied."""
    query = select(applied_files.c.digest).where(applied_files.c.node == node)
    digest: str | None = connection.scalar(query)
    return digest


def load_served(connection: Connection) -> dict[Key, Body]:
    rows = connection.execute(select(served_definitions))
    return {Key(section, name): body for section, name, body in rows}


def save_served(transaction: Transaction, node: str, digest: str, documents: Documents) -> None:
    """Note that a node's start-up file is applied, and what it said."""
    connection = transaction.connection
    before = load_served(connection)
    changed = (key for key, body in documents.items() if before.get(key) != body)
    _SERVED.write(connection, ({**key._asdict(), "body": documents[key]} for key in changed))
    delete_keys(transaction, served_definitions, before.keys() - documents.keys())
    _APPLIED_FILES.write(connection, [{"node": node, "digest": digest}])


def unapplied_file(connection: Connection, now: Instant) -> UnappliedFile | None:
    """The file of a running node that could not apply it, if there is one."""
    nodes = connection.scalars(select(file_conflicts.c.node)).all()
    live = {it.identity.name for it in members(connection) if it.is_live(now)} if nodes else set()
    if not (node := min(live.intersection(nodes), default=None)):
        return None
    row = connection.execute(select(*file_conflicts.c[UnappliedFile._fields]).filter_by(node=node))
    return UnappliedFile(*row.one())


def save_conflicts(
    transaction: Transaction, node: str, digest: str, conflicts: list[Any], now: Instant
) -> bool:
    """Store a node's conflicts. Returns whether they are new, as no node had these before."""
    connection = transaction.connection
    known = connection.scalars(select(file_conflicts.c.conflicts).filter_by(digest=digest)).all()
    live = [it.identity.name for it in members(connection) if it.is_live(now)]
    connection.execute(delete(file_conflicts).where(file_conflicts.c.node.not_in(live)))
    _CONFLICTS.write(connection, [{"node": node, "digest": digest, "conflicts": conflicts}])
    return conflicts not in known


def clear_conflicts(transaction: Transaction, node: str | None, digest: str | None = None) -> None:
    """Delete the conflicts of this node, and those of any node whose file has this digest."""
    is_settled = or_(file_conflicts.c.node == node, file_conflicts.c.digest == digest)
    transaction.connection.execute(delete(file_conflicts).where(is_settled))
