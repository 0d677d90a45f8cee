"""Compares the whole set-up with its files, for the admins."""

from itertools import chain

from slotwise.config.errors import ConfigError
from slotwise.config.file.reader import read_files
from slotwise.config.file.source import digest_of_files
from slotwise.config.merging.differences import Difference, differences, in_no_file
from slotwise.config.merging.plan import MergeConflicts
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import files
from slotwise.services.setup.differences import MAX_DESCRIBED, DifferenceView, describe
from slotwise.services.views import View
from slotwise.store.file_records import load_file_records
from slotwise.store.startup_files import UnappliedFile, unapplied_file


class DifferencesView(View):
    has_files: bool  # whether any definition came from a file
    unknown: int  # how many definitions no file has named since an upgrade, and so are not compared
    unapplied_on: str | None  # a running node whose start-up file was not applied
    conflicts: list[DifferenceView]  # of that file
    total: int
    differences: list[DifferenceView]


def list_differences(
    backend: Backend, caller: Caller, site: str | None = None, offset: int = 0, limit: int = 100
) -> DifferencesView:
    access.require_admin(caller, "compare the set-up with its files")
    now = backend.database.now()
    with backend.snapshots.read() as (connection, current):
        records = load_file_records(connection)
        unapplied = unapplied_file(connection, now)
    has_files = any(record.body is not None for record in records.values())
    found = chain(differences(current.documents, records), in_no_file(current.documents, records))
    listed = [it for it in found if site is None or _concerns(it, site)] if has_files else []
    return DifferencesView(
        has_files=has_files,
        unknown=sum(it.body is None and key in current.documents for key, it in records.items()),
        unapplied_on=unapplied.node if unapplied else None,
        conflicts=_present_conflicts(backend, unapplied) if unapplied else [],
        total=len(listed),
        differences=describe(backend, listed[offset : offset + limit]),
    )


def _concerns(difference: Difference, site: str) -> bool:
    key, path = difference.key, difference.path
    if key.section == "environment":
        return path[:2] == ("sites", site) or path[:3] == ("limits", "sites", site)
    return key.site == site


def _present_conflicts(backend: Backend, unapplied: UnappliedFile) -> list[DifferenceView]:
    """Only a node that has the file can merge it again. Any other gives those of the start."""
    at_start = [DifferenceView.model_validate(it) for it in unapplied.conflicts]
    source = backend.startup_source
    if source is None or digest_of_files(source.at_start) != unapplied.digest:
        return at_start
    try:
        files.plan_merge(backend, read_files(source.at_start), is_at_start=True)
    except MergeConflicts as error:
        return describe(backend, error.conflicts[:MAX_DESCRIBED])
    except ConfigError:  # it needs something that has gone since
        return at_start
    return []
