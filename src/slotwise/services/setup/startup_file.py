"""Applies the files that `serve` is given."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

from slotwise.config.file.reader import read_files
from slotwise.config.file.source import digest_of_files
from slotwise.config.keys import Key
from slotwise.config.merging.differences import Difference
from slotwise.config.merging.plan import MergeConflicts
from slotwise.core.model.notices import Cause, Notice
from slotwise.plurals import pluralize
from slotwise.services.access import Caller
from slotwise.services.backend import Backend, StartupSource
from slotwise.services.setup import definitions, differences, files
from slotwise.services.setup.definitions import EditPlan
from slotwise.store import file_records
from slotwise.store.notifications.outbox import add_notices

_MAX_NAMED = 5

log = logging.getLogger(__name__)


class StartupFile:
    """A node's start-up file, or several as one.

    One that is as this node last applied it is left alone, so that restarting a node that still
    has an older copy undoes nothing.
    """

    def __init__(self, source: StartupSource, *, overwrite: bool = False) -> None:
        self.source = source
        self._file = read_files(source.at_start)
        self._digest = digest_of_files(source.at_start)
        self._overwrite = overwrite

    def check(self, backend: Backend) -> None:
        """Check the file against the stored set-up, so that an invalid one starts no work."""
        with suppress(MergeConflicts):
            self._plan(backend)

    def apply(self, backend: Backend) -> None:
        """Apply the file or, if it has conflicts, tell the admins. This needs a leader.

        It works while Slotwise is switched off, since a node must start before it is switched on.
        """
        node, was_applied = self.source.node, self._was_applied(backend)
        caller = Caller(f"node {node}", is_admin=True)
        try:
            changes = definitions.carry_out(backend, caller, lambda: self._plan(backend))
        except MergeConflicts as error:
            self._report(backend, error.conflicts)
            return
        with backend.database.write() as transaction:
            if not (was_applied and file_records.load_served(transaction.connection)):
                file_records.save_served(transaction, node, self._digest, self._file.documents)
            file_records.clear_conflicts(transaction, node if was_applied else None)
        if was_applied:
            log.info("The file is unchanged since this node applied it, so it is left alone.")
        else:
            log.info("Applied the file. Definitions changed: %d.", len(changes))

    def _was_applied(self, backend: Backend) -> bool:
        with backend.database.read() as connection:
            last = file_records.last_applied(connection, self.source.node)
        return last == self._digest and not self._overwrite

    def _plan(self, backend: Backend) -> EditPlan:
        if self._was_applied(backend):
            return self._plan_to_fill_in_records(backend)
        with backend.database.read() as connection:
            served = file_records.load_served(connection)
        current, plan = files.plan_merge(
            backend, self._file, overwrite=self._overwrite, served=served
        )
        return EditPlan(current, plan.changes, plan.record_edits)

    def _plan_to_fill_in_records(self, backend: Backend) -> EditPlan:
        """Where an upgrade could not tell what a file last said, this file is that answer."""
        with backend.snapshots.read() as (connection, current):
            records = file_records.load_file_records(connection)
        unknown = (key for key, it in records.items() if it.body is None)
        edits = {
            key: replace(records[key], body=self._file.documents[key], file=place.file)
            for key in unknown
            if (place := self._file.file_of(key))
        }
        return EditPlan(current, [], {**edits})

    def _report(self, backend: Backend, conflicts: list[Difference]) -> None:
        """Tell the admins. Only the page gets the values, since any of them may be a secret."""
        shown = conflicts[: differences.MAX_DESCRIBED]
        views = differences.describe(backend, shown)
        by_key: dict[Key, list[Any]] = defaultdict(list)
        for conflict, view in zip(shown, views, strict=True):
            by_key[conflict.key].append(dict(view) | {"path": list(view.path)})
        named = [
            " ".join(filter(None, (it.name or it.section, it.field)))
            + (f" (by {it.edited_by})" if it.edited_by else "")
            for it in views[:_MAX_NAMED]
        ]
        more = f", and {len(conflicts) - _MAX_NAMED:,} more" if conflicts[_MAX_NAMED:] else ""
        detail = (
            f"The start-up file of node {self.source.node} has "
            f"{pluralize(len(conflicts), 'conflict')} with edits made elsewhere, so none of its "
            f"changes were applied: {', '.join(named)}{more}."
        )
        notice = Notice(Cause.FILE_CONFLICT, backend.database.now(), detail)
        with backend.database.write() as transaction:
            if file_records.load_conflicts(transaction.connection) != by_key:
                add_notices(transaction, [notice])
            file_records.replace_conflicts(transaction, self.source.node, by_key)
        log.warning("%s `slotwise apply --dry-run` shows both values.", detail)


def forget_conflicts(backend: Backend, node: str) -> None:
    """A node that starts with no file has no conflicts."""
    with backend.database.write() as transaction:
        file_records.clear_conflicts(transaction, node)
