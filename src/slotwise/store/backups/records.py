"""Records of the backups that were made, and of how the last backup and purge went."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select

from slotwise.core.model.clock import Instant
from slotwise.store.backups.archive import Archive, BadBackup, open_archive
from slotwise.store.backups.folder import Occasion
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.housekeeping import backups, housekeeping_results

MAX_UNSCHEDULED = 50  # older ones are forgotten, and their files left alone

_RESULTS = BulkWriter(housekeeping_results, replacing())


@dataclass(frozen=True, slots=True)
class BackupRecord:
    id: str
    made_at: Instant
    occasion: str
    node: str
    path: str
    size_bytes: int

    @contextmanager
    def opened(self) -> Iterator[Archive]:
        with open_archive(Path(self.path)) as archive:
            if archive.manifest.id != self.id:
                raise BadBackup(f"{self.path} has been replaced by another backup.")
            yield archive

    def is_here(self) -> bool:
        """Whether this node finds this same backup at the recorded path."""
        try:
            with self.opened():
                return True
        except BadBackup:
            return False


@dataclass(frozen=True, slots=True)
class HousekeepingResult:
    name: str
    at: Instant
    done: bool
    detail: str


def add(transaction: Transaction, record: BackupRecord) -> None:
    connection = transaction.connection
    connection.execute(delete(backups).filter_by(node=record.node, path=record.path))
    connection.execute(insert(backups), asdict(record))
    unscheduled = [it.id for it in newest_first(connection) if it.occasion != Occasion.SCHEDULED]
    forget(transaction, unscheduled[MAX_UNSCHEDULED:])


def newest_first(connection: Connection) -> list[BackupRecord]:
    rows = connection.execute(select(backups).order_by(backups.c.made_at.desc()))
    return [BackupRecord(**row._asdict()) for row in rows]


def forget(transaction: Transaction, ids: Collection[str]) -> None:
    transaction.connection.execute(delete(backups).where(backups.c.id.in_(ids)))


def save_housekeeping_result(transaction: Transaction, result: HousekeepingResult) -> None:
    _RESULTS.write(transaction.connection, [asdict(result)])


def last_housekeeping_result(connection: Connection, name: str) -> HousekeepingResult | None:
    row = connection.execute(select(housekeeping_results).filter_by(name=name)).first()
    return HousekeepingResult(**row._asdict()) if row else None
