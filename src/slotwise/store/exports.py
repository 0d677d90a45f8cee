"""What exports have said of definitions, where that is not what a file last said."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, select

from slotwise.config.imported import digest
from slotwise.config.keys import Body, Documents, Key
from slotwise.config.merging.bases import Exported
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.edit_history import renames
from slotwise.store.file_records import delete_keys
from slotwise.store.tables.files import exported_definitions as table

_EXPORTED = BulkWriter(table, replacing())


def save_exported(transaction: Transaction, documents: Documents, last_audit_id: int) -> None:
    """Add the versions that no earlier export had. `last_audit_id` says when they were read."""
    connection = transaction.connection
    known = set(map(tuple, connection.execute(select(*table.primary_key))))
    rows = (
        {**key._asdict(), "digest": version, "body": body, "last_audit_id": last_audit_id}
        for key, body in documents.items()
        if (*key, version := digest(body)) not in known
    )
    _EXPORTED.write(connection, rows)


def load_exports(connection: Connection) -> dict[Key, Exported]:
    bodies: dict[Key, list[Body]] = defaultdict(list)
    exported_after: dict[Key, int] = {}
    for row in connection.execute(select(table).order_by(table.c.last_audit_id)):
        key = Key(row.section, row.name)
        bodies[key].append(row.body)
        exported_after[key] = row.last_audit_id
    exported_as = {key: [key] for key in bodies}  # by the key that each has now
    for audit_id, old, new in renames(connection) if bodies else ():
        earlier = [key for key in exported_as.get(old, ()) if exported_after[key] < audit_id]
        exported_as[old] = [key for key in exported_as.get(old, ()) if key not in earlier]
        exported_as.setdefault(new, []).extend(earlier)
    return {
        key: Exported(bodies[key], None if now == key else now.name)
        for now, keys in exported_as.items()
        for key in keys
    }


def forget_exports(transaction: Transaction, keys: Collection[Key]) -> None:
    if transaction.connection.execute(select(table.c.name).limit(1)).first():
        delete_keys(transaction, table, keys)
