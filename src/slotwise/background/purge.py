"""Deletes old runs, but only those that are in a recent and intact backup."""

from collections.abc import Callable
from dataclasses import dataclass

from slotwise.core.model.clock import DAY, Instant, format_instant
from slotwise.store.backups import records, restoring
from slotwise.store.backups.archive import BadBackup
from slotwise.store.backups.records import BackupRecord
from slotwise.store.db.database import Database
from slotwise.store.revisions import known_revisions
from slotwise.store.runs import purge as old_runs

FRESH_FOR_S = 7 * DAY
_HINT = "Make a backup on the leading node."


@dataclass(frozen=True, slots=True)
class PurgeResult:
    """Whether a purge finished, what to tell the admin, and how many runs it deleted."""

    done: bool
    detail: str
    deleted: int = 0


def purge(
    database: Database,
    after_s: float,
    should_continue: Callable[[], bool],
    pause: Callable[[], object],
) -> PurgeResult:
    """Delete the runs that ended more than `after_s` ago and are backed up.

    `should_continue` is called often, so it must be quick. `pause` is called between batches, to
    let others write.
    """
    now = database.now()
    cutoff = now - after_s
    with database.read() as connection:
        fresh = [it for it in records.newest_first(connection) if it.made_at > now - FRESH_FOR_S]
        if not old_runs.has_runs_before(connection, cutoff):
            return PurgeResult(True, f"No run ended before {format_instant(cutoff)}.")
    errors = []
    for record in fresh:
        try:
            backed_up_until = _backed_up_until(database, record, cutoff, should_continue)
        except BadBackup as error:
            errors.append(str(error))
            continue
        deleted, is_complete = _delete(database, record, backed_up_until, should_continue, pause)
        summary = f"Deleted {deleted:,} of the runs that ended before {format_instant(cutoff)}."
        if not is_complete:
            return PurgeResult(
                False, f"{summary} It was stopped, or the backup went away.", deleted
            )
        if backed_up_until < cutoff:
            return PurgeResult(
                False, f"{summary} The rest wait for a newer backup. {_HINT}", deleted
            )
        return PurgeResult(True, f"{summary} {record.path} holds them.", deleted)
    cause = f"no recent backup can be used. {errors[0]}" if errors else None
    return PurgeResult(
        False, f"Nothing was deleted: {cause or 'no backup is newer than 7 days.'} {_HINT}"
    )


def _backed_up_until(
    database: Database, record: BackupRecord, cutoff: Instant, should_continue: Callable[[], bool]
) -> Instant:
    with record.opened() as archive:
        if archive.manifest.revision != known_revisions()[0]:
            raise BadBackup(f"{record.path} is from before an upgrade.")
        restoring.check(archive)
        return old_runs.backed_up_until(database, archive, cutoff, should_continue)


def _delete(
    database: Database,
    backup: BackupRecord,
    cutoff: Instant,
    should_continue: Callable[[], bool],
    pause: Callable[[], object],
) -> tuple[int, bool]:
    """Delete in batches. Return how many runs were deleted, and whether it finished."""
    deleted = 0
    if not should_continue():
        return deleted, False
    with database.read() as connection:
        needed = old_runs.referenced_run_ids(connection, cutoff)
    for run_ids in old_runs.batches_before(database, cutoff):
        if not (should_continue() and backup.is_here()):
            return deleted, False
        with database.write() as transaction:
            deleted += old_runs.delete_runs(transaction, set(run_ids) - needed)
        pause()
    return deleted, True
