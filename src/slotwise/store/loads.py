"""Saves loads, and the keys by which a repeated report is known."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import LoadRecord
from slotwise.core.model.tables import source_of, table_key
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.tables.loads import loads, report_keys

_LOADS = BulkWriter(loads, replacing())
_REPORT_KEYS = BulkWriter(report_keys, replacing())


def save_loads(connection: Connection, records: Iterable[LoadRecord]) -> None:
    _LOADS.write(
        connection,
        (
            {
                "id": it.id,
                "source": source_of(it.table),
                "key": table_key(it.table),
                "name": it.table,
                "outcome": it.outcome,
                "loaded_at": it.loaded_at,
                "heard_at": it.heard_at,
                "way": it.way,
                "version": it.version,
                "actor": it.reporter.actor,
                "task": it.reporter.task,
                "run_id": it.reporter.run_id,
            }
            for it in records
        ),
    )


def save_report_keys(connection: Connection, heard_at: Mapping[str, Instant]) -> None:
    _REPORT_KEYS.write(connection, ({"key": key, "heard_at": at} for key, at in heard_at.items()))


def has_report_key(connection: Connection, key: str) -> bool:
    return connection.scalar(select(report_keys.c.key).where(report_keys.c.key == key)) is not None
