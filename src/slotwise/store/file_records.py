"""What set-up files last said of each definition."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, delete

from slotwise.config.keys import Key
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.files import file_records

_RECORDS = BulkWriter(file_records, replacing())
_DELETE = delete(file_records).filter_by(section=bindparam("section"), name=bindparam("name"))


def save_file_records(
    transaction: Transaction, records: Mapping[Key, dict[str, Any] | None]
) -> None:
    """Write the records. One that is None is deleted."""
    written = ({**key._asdict(), "record": it} for key, it in records.items() if it is not None)
    _RECORDS.write(transaction.connection, written)
    if deleted := [key._asdict() for key, record in records.items() if record is None]:
        transaction.connection.execute(_DELETE, deleted)
