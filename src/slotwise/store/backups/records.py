"""What is known of the backups that were made, and of the leader's chores."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select

from slotwise.core.clock import Instant
from slotwise.store.backups.archive import Archive, BadBackup, opened
from slotwise.store.backups.shelf import Occasion
from slotwise.store.database import Transaction, upsert
from slotwise.store.tables.housekeeping import backups, chores

MOST_UNSCHEDULED = 50  # older ones are forgotten, and their files left alone


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    made_at: Instant
    occasion: str
    node: str
    path: str
    size_bytes: int

    @contextmanager
    def opened(self) -> Iterator[Archive]:
        with opened(Path(self.path)) as archive:
            if archive.manifest.id != self.id:
                raise BadBackup(f"{self.path} has been replaced by another backup.")
            yield archive

    def is_here(self) -> bool:
        """Whether this node finds that very backup at its path."""
        try:
            with self.opened():
                return True
        except BadBackup:
            return False


@dataclass(frozen=True, slots=True)
class Chore:
    name: str
    at: Instant
    done: bool
    detail: str


def add(transaction: Transaction, record: Record) -> None:
    connection = transaction.connection
    connection.execute(delete(backups).filter_by(node=record.node, path=record.path))
    connection.execute(insert(backups), asdict(record))
    unscheduled = [it.id for it in newest_first(connection) if it.occasion != Occasion.SCHEDULED]
    forget(transaction, unscheduled[MOST_UNSCHEDULED:])


def newest_first(connection: Connection) -> list[Record]:
    rows = connection.execute(select(backups).order_by(backups.c.made_at.desc()))
    return [Record(**row._asdict()) for row in rows]


def forget(transaction: Transaction, ids: Collection[str]) -> None:
    transaction.connection.execute(delete(backups).where(backups.c.id.in_(ids)))


def note_chore(transaction: Transaction, chore: Chore) -> None:
    statement = upsert(transaction.connection, chores).values(asdict(chore))
    transaction.connection.execute(
        statement.on_conflict_do_update(index_elements=["name"], set_=asdict(chore))
    )


def last_chore(connection: Connection, name: str) -> Chore | None:
    row = connection.execute(select(chores).filter_by(name=name)).first()
    return Chore(**row._asdict()) if row else None
