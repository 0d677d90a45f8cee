"""Deletes old runs, external jobs and loads, but only those in a recent and intact backup."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from slotwise.core.model.clock import DAY, Instant, format_instant
from slotwise.store import old_loads
from slotwise.store.backups import records, restoring
from slotwise.store.backups.archive import BadBackup
from slotwise.store.backups.records import BackupRecord
from slotwise.store.db.database import Database, Transaction
from slotwise.store.old_loads import LOADS
from slotwise.store.revisions import known_revisions
from slotwise.store.runs import purge as old_runs
from slotwise.store.runs.purge import EXTERNAL_JOBS, RUNS, History

FRESH_FOR_S = 7 * DAY
_NOUNS = {RUNS: "runs", EXTERNAL_JOBS: "external jobs", LOADS: "loads"}
_HINT = "Make a backup on the leading node."


@dataclass(frozen=True, slots=True)
class PurgeResult:
    """Whether a purge finished, what to tell the admin, and how many rows it deleted."""

    done: bool
    detail: str
    deleted: int = 0


def purge(
    database: Database,
    after_s: float,
    should_continue: Callable[[], bool],
    pause: Callable[[], object],
) -> PurgeResult:
    """Delete the history that ended more than `after_s` ago and is backed up.

    `should_continue` is called often, so it must be quick. `pause` is called between batches, to
    let others write.
    """
    now = database.now()
    cutoff = now - after_s
    # A forgotten key can only make a very late repeat count.
    delete_in_batches(database, old_loads.delete_report_keys, cutoff, should_continue, pause)
    with database.read() as connection:
        fresh = [it for it in records.newest_first(connection) if it.made_at > now - FRESH_FOR_S]
        tables = [
            it for it in (RUNS, EXTERNAL_JOBS) if old_runs.has_any_before(connection, it, cutoff)
        ]
        tables += [LOADS] if old_loads.has_any_before(connection, cutoff) else []
    if not tables:
        return PurgeResult(True, f"No run ended before {format_instant(cutoff)}.")
    errors = []
    for record in fresh:
        try:
            backed_up_until = _backed_up_until(database, record, tables, cutoff, should_continue)
        except BadBackup as error:
            errors.append(str(error))
            continue
        counts, is_complete = _delete(database, record, backed_up_until, should_continue, pause)
        deleted = sum(counts.values())
        parts = " and ".join(f"{count:,} of the {_NOUNS[it]}" for it, count in counts.items())
        summary = f"Deleted {parts} that ended before {format_instant(cutoff)}."
        if not is_complete:
            return PurgeResult(
                False, f"{summary} It was stopped, or the backup went away.", deleted
            )
        if min(backed_up_until.values()) < cutoff:
            return PurgeResult(
                False, f"{summary} The rest wait for a newer backup. {_HINT}", deleted
            )
        return PurgeResult(True, f"{summary} {record.path} holds them.", deleted)
    cause = f"no recent backup can be used. {errors[0]}" if errors else None
    return PurgeResult(
        False, f"Nothing was deleted: {cause or 'no backup is newer than 7 days.'} {_HINT}"
    )


def delete_in_batches(
    database: Database,
    delete_batch: Callable[[Transaction, Instant], bool],
    cutoff: Instant,
    should_continue: Callable[[], bool],
    pause: Callable[[], object],
) -> None:
    """Delete old rows that need no backup. `delete_batch` says whether there may be more."""
    while should_continue():
        with database.write() as transaction:
            if not delete_batch(transaction, cutoff):
                return
        pause()


def _backed_up_until(
    database: Database,
    record: BackupRecord,
    tables: Sequence[History],
    cutoff: Instant,
    should_continue: Callable[[], bool],
) -> dict[History, Instant]:
    with record.opened() as archive:
        if archive.manifest.revision != known_revisions()[0]:
            raise BadBackup(f"{record.path} is from before an upgrade.")
        restoring.check(archive)
        return {
            it: old_loads.backed_up_until(database, archive, cutoff)
            if it is LOADS
            else old_runs.backed_up_until(database, archive, it, cutoff, should_continue)
            for it in tables
        }


def _delete(
    database: Database,
    backup: BackupRecord,
    cutoffs: Mapping[History, Instant],
    should_continue: Callable[[], bool],
    pause: Callable[[], object],
) -> tuple[dict[History, int], bool]:
    """Delete in batches. Return how many rows of each table went, and whether it finished."""
    deleted = dict.fromkeys(cutoffs, 0)
    if not should_continue():
        return deleted, False
    with database.read() as connection:
        needed = old_runs.referenced_run_ids(connection, cutoffs[RUNS]) if RUNS in cutoffs else ()
    for table, cutoff in cutoffs.items():
        if table is LOADS:
            batches = old_loads.batches_before(database, cutoff)
        else:
            batches = old_runs.batches_before(database, table, cutoff)
        for ids in batches:
            if not (should_continue() and backup.is_here()):
                return deleted, False
            with database.write() as transaction:
                if table is RUNS:
                    deleted[table] += old_runs.delete_runs(transaction, set(ids).difference(needed))
                elif table is LOADS:
                    deleted[table] += old_loads.delete_loads(transaction, ids)
                else:
                    deleted[table] += old_runs.delete_external_jobs(transaction, ids)
            pause()
    return deleted, True
