"""What Tableau last said of each imported definition, which is the base of the next merge.

An import cannot know whether its file will be applied, or when, or with what edits. So it stores a
record of each definition that it offers, and the commit that writes that very definition marks the
record as applied. Of the records of one id, the one that was applied last is in force.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from sqlalchemy import Connection, Delete, Update, bindparam, delete, select, update

from slotwise.config.imported import TableauId, digest_of, tableau_id
from slotwise.config.keys import Body, Key
from slotwise.core.model.clock import Instant
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.handover import import_records as table

NO_OFFER = ""  # the digest of a record that waits for no edit, and is in force at once

_RECORDS = BulkWriter(table, replacing())
_RecordKey: TypeAlias = tuple[str, str, str]


@dataclass(frozen=True)
class ImportRecord:
    """One version of one of Tableau's tasks or schedules, as an import or a sync read it."""

    environment: str
    id: str
    digest: str  # of the definition whose writing puts it in force
    base: Body | None  # None if release 0.1.0 wrote it, and then `digest` is that of the base
    addresses: dict[str, str]  # by name: the e-mail address of its owner
    steps: dict[str, str]  # by Tableau's id: what a chain's tasks were then named
    read_at: Instant
    applied_in: int | None = None  # a revision of the set-up

    @property
    def is_offer(self) -> bool:
        return self.applied_in is None


def save_records(transaction: Transaction, records: Iterable[ImportRecord]) -> None:
    _RECORDS.write(transaction.connection, map(vars, sorted(records, key=_key)))


def mark_applied(transaction: Transaction, edits: Mapping[Key, Body | None], revision: int) -> None:
    """Put in force the records of these definitions. Going back to an earlier one is an edit."""
    keys = [(*id, digest_of(body)) for body in edits.values() if body and (id := tableau_id(body))]
    offered = update(table).where(table.c.applied_in.is_(None))
    _for_each(transaction, keys, offered.values(applied_in=revision))


def records_in_force(connection: Connection) -> dict[TableauId, ImportRecord]:
    return _in_force(_load(connection))


def forget_unused_records(
    transaction: Transaction, used: Collection[TableauId], before: Instant
) -> None:
    """Delete the records that were read before `before`, except those in force for `used`."""
    records = _load(transaction.connection)
    kept = {_key(record) for id, record in _in_force(records).items() if id in used}
    old = {_key(record) for record in records if record.read_at < before}
    # An import may have read one again meanwhile.
    _for_each(transaction, old - kept, delete(table).where(table.c.read_at < before))


def _load(connection: Connection) -> list[ImportRecord]:
    return [ImportRecord(**row._asdict()) for row in connection.execute(select(table))]


def _in_force(records: Iterable[ImportRecord]) -> dict[TableauId, ImportRecord]:
    by_id = defaultdict(list)
    for record in records:
        by_id[TableauId(record.environment, record.id)].append(record)
    return {id: max(found, key=_precedence) for id, found in by_id.items()}


def _precedence(record: ImportRecord) -> tuple[int, bool, Instant]:
    """If none was applied, a file was edited first. The oldest then hides no change in Tableau."""
    if record.applied_in is None:
        return -1, False, -record.read_at
    return record.applied_in, record.digest == NO_OFFER, record.read_at  # read after that edit


def _key(record: ImportRecord) -> _RecordKey:
    return record.environment, record.id, record.digest


def _for_each(
    transaction: Transaction, keys: Collection[_RecordKey], statement: Update | Delete
) -> None:
    """Every writer takes the rows in the order of their keys, so that no two deadlock."""
    if keys:
        same_key = [column == bindparam(f"its_{column.name}") for column in table.primary_key]
        names = [f"its_{column.name}" for column in table.primary_key]
        rows = [dict(zip(names, key, strict=True)) for key in sorted(keys)]
        transaction.connection.execute(statement.where(*same_key), rows)
