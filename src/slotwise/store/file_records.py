"""What set-up files have said of each definition, and why a start-up file was not applied."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, or_, select

from slotwise.config.keys import Body, Documents, Key
from slotwise.config.merging.records import FileRecord
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.files import (
    applied_files,
    file_conflicts,
    file_records,
    served_definitions,
)

_RECORDS = BulkWriter(file_records, replacing())
_SERVED = BulkWriter(served_definitions, replacing())
_CONFLICTS = BulkWriter(file_conflicts, replacing())
_APPLIED_FILES = BulkWriter(applied_files, replacing())
_MAX_NAMES_IN_QUERY = 500


def load_file_records(
    connection: Connection, about: Collection[Key] | None = None
) -> dict[Key, FileRecord]:
    """All the records, or at least those that have or refer to one of the keys in `about`."""
    query = select(file_records.c.section, file_records.c.name, file_records.c.record)
    if about is not None and len(about) <= _MAX_NAMES_IN_QUERY:
        names = [key.name for key in about]
        query = query.where(
            file_records.c.section.in_({key.section for key in about}),
            or_(file_records.c.name.in_(names), file_records.c.renamed_to.in_(names)),
        )
    return {Key(section, name): FileRecord(**it) for section, name, it in connection.execute(query)}


def dump_record(record: FileRecord) -> dict[str, Any]:
    values = ((it.name, getattr(record, it.name), it.default) for it in fields(record))
    return {name: value for name, value, default in values if value != default}


def save_file_records(
    transaction: Transaction, records: Mapping[Key, dict[str, Any] | None]
) -> None:
    """Write the records. One that is None is deleted."""
    rows = (
        {**key._asdict(), "renamed_to": record.get("renamed_to"), "record": record}
        for key, record in records.items()
        if record is not None
    )
    _RECORDS.write(transaction.connection, rows)
    _delete(transaction, file_records, [key for key, record in records.items() if record is None])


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
    _delete(transaction, served_definitions, before.keys() - documents.keys())
    _APPLIED_FILES.write(connection, [{"node": node, "digest": digest}])


def load_conflicts(connection: Connection) -> dict[Key, list[Any]]:
    rows = connection.execute(select(file_conflicts))
    return {Key(row.section, row.name): row.conflicts for row in rows}


def has_conflicts(connection: Connection) -> bool:
    return connection.execute(select(file_conflicts.c.name).limit(1)).first() is not None


def replace_conflicts(
    transaction: Transaction, node: str, conflicts: Mapping[Key, list[Any]]
) -> None:
    clear_conflicts(transaction)
    rows = ({**key._asdict(), "node": node, "conflicts": it} for key, it in conflicts.items())
    _CONFLICTS.write(transaction.connection, rows)


def delete_conflicts(transaction: Transaction, keys: Collection[Key]) -> None:
    _delete(transaction, file_conflicts, keys)


def clear_conflicts(transaction: Transaction, node: str | None = None) -> None:
    """Delete the conflicts that a node found, or all of them."""
    statement = delete(file_conflicts)
    transaction.connection.execute(statement.filter_by(node=node) if node else statement)


def _delete(transaction: Transaction, table: Table, keys: Collection[Key]) -> None:
    if keys:
        statement = delete(table).filter_by(section=bindparam("section"), name=bindparam("name"))
        transaction.connection.execute(statement, [key._asdict() for key in keys])
