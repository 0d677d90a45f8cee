"""What set-up files last said of each definition."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, or_, select

from slotwise.config.keys import Key
from slotwise.config.merging.records import FileRecord
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.files import (
    file_records,
)

_RECORDS = BulkWriter(file_records, replacing())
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
    delete_keys(
        transaction, file_records, [key for key, record in records.items() if record is None]
    )


def delete_keys(transaction: Transaction, table: Table, keys: Collection[Key]) -> None:
    if keys:
        statement = delete(table).filter_by(section=bindparam("section"), name=bindparam("name"))
        transaction.connection.execute(statement, [key._asdict() for key in keys])
