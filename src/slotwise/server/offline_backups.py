"""Backup and restore straight from the database, with no server needed."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from slotwise.core.model.refusals import Conflict, NotFound
from slotwise.server.saved_settings import (
    backup_folder_of,
    last_settings,
    other_database,
    refuse_fallback,
    save_settings,
)
from slotwise.server.settings import NodeSettings
from slotwise.server.startup import FolderInUse, StartupError, lock_folder
from slotwise.services.operations.backups import (
    BackupView,
    RestoredView,
    backup_view,
    restored_view,
)
from slotwise.services.people.accounts import FOLDER_CLIENT
from slotwise.store import audit, revisions
from slotwise.store.backups import dumping, records, restoring
from slotwise.store.backups.archive import Manifest, open_archive
from slotwise.store.backups.folder import BackupFolder, Occasion
from slotwise.store.db import urls
from slotwise.store.db.database import Database, DatabaseDown, sqlite_file

log = logging.getLogger(__name__)


def back_up(settings: NodeSettings, path: Path, *, overwrite: bool) -> BackupView:
    own_file = sqlite_file(settings.database_url)
    if own_file and not own_file.exists():  # opening it would make one
        raise NotFound(f"There is no database at {own_file}. Set SLOTWISE_HOME or SLOTWISE_DB.")
    if own_file and str(path.resolve()).removesuffix("-wal") == str(own_file.resolve()):
        raise Conflict(f"{path} is the database itself. Choose another name.")
    with closing(Database(settings.database_url)) as database:
        backup_folder, now = _backup_folder(settings, database), database.now()
        with database.read() as connection:
            made = dumping.back_up(
                connection, backup_folder, Occasion.MANUAL, now, path, overwrite=overwrite
            )
            is_current = revisions.revision_of(connection) == revisions.known_revisions()[0]
        if is_current:
            _record_backup(database, made)
    return backup_view(made)


def restore(settings: NodeSettings, path: Path, *, replace: bool) -> tuple[RestoredView, str]:
    """Restore a backup. Returns what was restored, and the database's URL without its password."""
    with open_archive(path) as archive:
        restoring.check(archive)
        refuse_fallback(settings)
        if replace:
            _refuse_replacing_nothing(settings, archive.manifest)
        with (
            _lock_for_restore(settings),
            closing(Database(settings.database_url)) as database,
            restoring.with_no_server(database),
        ):
            backup_folder = _backup_folder(settings, database)
            restored = restoring.restore(
                database, archive, backup_folder, FOLDER_CLIENT, replace=replace
            )
            is_own_file = urls.file_of(database.url) == settings.folder.database_file
            if is_own_file and other_database(settings):  # so the server needs no SLOTWISE_DB
                save_settings(settings.folder, backup_folder)
            return restored_view(archive.manifest, restored), urls.redact(database.url)


def _refuse_replacing_nothing(settings: NodeSettings, manifest: Manifest) -> None:
    """Refuse `--replace` in a folder that no server has used: another database was meant."""
    file = sqlite_file(settings.database_url) if settings.database_is_default else None
    if file is None or file.exists() or last_settings(settings.folder):
        return
    was_postgresql = manifest.node.get("SLOTWISE_DB", "").startswith("postgresql")
    if was_postgresql or not os.environ.get("SLOTWISE_HOME"):
        raise NotFound(
            f"There is no database at {file} to replace, so nothing was restored. Set "
            "SLOTWISE_HOME and SLOTWISE_DB as the server has them. To make a new SQLite database "
            "there, leave out --replace."
        )


def _backup_folder(settings: NodeSettings, database: Database) -> BackupFolder:
    """The backup folder. If the last server here used this database, its settings apply."""
    backup_folder, last = backup_folder_of(settings, database), last_settings(settings.folder)
    if last.get("SLOTWISE_DB") != backup_folder.settings["SLOTWISE_DB"]:
        return backup_folder
    folder = settings.backups or Path(last["SLOTWISE_BACKUPS"])
    return replace(backup_folder, folder=folder, node=last["SLOTWISE_NODE"], settings=last)


def _record_backup(database: Database, made: records.BackupRecord) -> None:
    try:
        with database.write() as transaction:
            records.add(transaction, made)
            audit_event = audit.AuditEvent(FOLDER_CLIENT, "backup", made.path)
            audit.record(transaction, [audit_event], made.made_at)
    except DatabaseDown as error:  # as on a full disk, when the backup is wanted most
        log.warning("The backup is whole, but the purge will not know of it. %s", error)


@contextmanager
def _lock_for_restore(settings: NodeSettings) -> Iterator[None]:
    try:
        with lock_folder(settings.folder):
            yield
    except FolderInUse:
        raise Conflict(
            f"Nothing was restored. A server is already running in {settings.folder.path}. "
            "Stop every node, then restore."
        ) from None
    except StartupError as error:
        raise Conflict(f"Nothing was restored. {error}") from None
