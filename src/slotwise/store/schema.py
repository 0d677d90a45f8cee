"""Brings a database to the schema that this program knows."""

import logging

from slotwise.core.model.refusals import Refusal
from slotwise.store import revisions
from slotwise.store.backups import records
from slotwise.store.backups.dumping import back_up
from slotwise.store.backups.folder import BackupFolder, Occasion
from slotwise.store.cluster.presence import lock_file
from slotwise.store.db.database import Database, DatabaseError

log = logging.getLogger(__name__)


def migrate(database: Database, backup_folder: BackupFolder | None = None) -> None:
    """Create or upgrade the schema, in one transaction. A newer schema is refused.

    SQLite is backed up before an upgrade: into `backup_folder`, or else beside its own file.
    """
    with revisions.schema_transaction(database) as transaction:
        connection = transaction.connection
        found = revisions.usable_revision_of(connection)
        if found == revisions.known_revisions()[0]:
            return
        if found is None or not database.is_sqlite:
            revisions.upgrade(connection)
            return
        folder = backup_folder or BackupFolder(database.file.parent)
        with lock_file(database):
            try:
                made = back_up(connection, folder, Occasion.BEFORE_UPGRADE, database.now())
            except Refusal as refusal:
                raise DatabaseError(
                    f"The database must be backed up before it is upgraded. {refusal} "
                    "Nothing was changed."
                ) from None
            log.info("Backed up to %s. Upgrading the database.", made.path)
            revisions.upgrade(connection)
            records.add(transaction, made)
