"""Saves and finds loads, and the keys by which a repeated report is known."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, Text, func, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import LoadRecord, Outcome, Reporter, Way
from slotwise.core.model.tables import source_of, table_key
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.runs.search import listed
from slotwise.store.tables.loads import loads, report_keys, table_states

_LOADS = BulkWriter(loads, replacing())
_REPORT_KEYS = BulkWriter(report_keys, replacing())


@dataclass(frozen=True, slots=True)
class LoadFilter:
    outcomes: Collection[Outcome] = ()
    way: Way | None = None
    since: Instant | None = None  # loaded then or later
    before_id: int | None = None
    keys: Collection[str] | None = None  # of tables; None means all


def find_loads(connection: Connection, wanted: LoadFilter, limit: int) -> list[LoadRecord]:
    """The loads that match, the last one heard of first."""
    query = select(loads).order_by(loads.c.id.desc()).limit(limit)
    if wanted.keys is not None:
        query = query.where(loads.c.key.in_(listed(connection, wanted.keys, Text())))
    if wanted.outcomes:
        query = query.where(loads.c.outcome.in_(wanted.outcomes))
    if wanted.way:
        query = query.where(loads.c.way == wanted.way)
    if wanted.since is not None:  # no load is heard of earlier, and only that time has an index
        query = query.where(loads.c.loaded_at >= wanted.since, loads.c.heard_at >= wanted.since)
    if wanted.before_id is not None:
        query = query.where(loads.c.id < wanted.before_id)
    return [
        LoadRecord(
            row.id,
            row.name,
            Outcome(row.outcome),
            row.loaded_at,
            row.heard_at,
            Way(row.way),
            row.version,
            Reporter(row.actor, row.task, row.run_id),
        )
        for row in connection.execute(query)
    ]


def count_tables(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(table_states)) or 0


def known_tables(connection: Connection, keys: Collection[str]) -> set[str]:
    is_asked = table_states.c.key.in_(listed(connection, keys, Text()))
    return set(connection.scalars(select(table_states.c.key).where(is_asked)))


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
