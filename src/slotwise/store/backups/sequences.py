"""Saves and restores the counters of generated ids, since some ids outlive their rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Table,
    column,
    delete,
    func,
    insert,
    select,
    table,
)

from slotwise.store.tables import metadata

_SQLITE_SEQUENCES = table("sqlite_sequence", column("name"), column("seq"))


def last_ids(connection: Connection, tables: Iterable[Table]) -> dict[str, int]:
    if connection.dialect.name == "sqlite":
        return {row.name: row.seq for row in connection.execute(select(_SQLITE_SEQUENCES))}
    found = {
        key.table.name: connection.scalar(select(func.pg_sequence_last_value(_sequence(key))))
        for key in _generated_keys(tables)
    }
    return {name: last for name, last in found.items() if last}


def restore_sequences(connection: Connection, given_out: Mapping[str, int]) -> None:
    for key in _generated_keys(metadata.sorted_tables):
        name = key.table.name
        last = max(connection.scalar(select(func.max(key))) or 0, given_out.get(name, 0))
        if last and connection.dialect.name == "postgresql":
            connection.execute(select(func.setval(_sequence(key), last)))
        elif last and key.table.dialect_options["sqlite"]["autoincrement"]:
            connection.execute(delete(_SQLITE_SEQUENCES).where(_SQLITE_SEQUENCES.c.name == name))
            connection.execute(insert(_SQLITE_SEQUENCES).values(name=name, seq=last))


def _generated_keys(tables: Iterable[Table]) -> list[Column[int]]:
    return [it.autoincrement_column for it in tables if it.autoincrement_column is not None]


def _sequence(key: Column[int]) -> ColumnElement[Any]:
    return func.pg_get_serial_sequence(key.table.name, key.name)
