"""Works out what applying a file changes, or why it cannot be applied."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from slotwise.config.errors import MAX_PROBLEMS, ConfigError
from slotwise.config.file.source import SourceFile
from slotwise.config.keys import Documents
from slotwise.config.merging.bases import FileHistory
from slotwise.config.merging.differences import Difference, misfit
from slotwise.config.merging.merger import Merger
from slotwise.config.merging.records import RecordEdits
from slotwise.config.planning import Change, reference_problems


class MergeConflicts(Exception):
    """The file and someone else have changed the same things."""

    def __init__(self, conflicts: Iterable[Difference]) -> None:
        self.conflicts = sorted(conflicts, key=lambda it: it.key.order())


@dataclass(frozen=True, slots=True)
class FilePlan:
    changes: list[Change]
    record_edits: RecordEdits
    kept: list[Difference]  # edits made elsewhere, in which the result still differs from the file


def plan_file(
    current: Documents,
    history: FileHistory,
    file: SourceFile,
    *,
    prune: bool = False,
    overwrite: bool = False,
) -> FilePlan:
    """Merge a file into the set-up. With `overwrite`, the file wins wherever they differ."""
    if prune and current:
        file.check_prunable()
    merger = Merger(current, history, file, prune=prune, overwrite=overwrite)
    if merger.conflicts:
        raise MergeConflicts(merger.conflicts)
    changes = merger.changes()
    if problems := list(islice(reference_problems(current, changes), MAX_PROBLEMS + 1)):
        if _is_valid_without_other_edits(current, history, file, prune=prune, overwrite=overwrite):
            raise MergeConflicts(misfit(key, key, problem) for key, problem in problems)
        raise ConfigError(file.placed(key, problem) for key, problem in problems)
    return FilePlan(changes, merger.record_edits(), merger.kept())


def plan(current: Documents, file: SourceFile, *, prune: bool) -> list[Change]:
    """The changes that make the set-up say what a file says, whatever was edited before."""
    return plan_file(current, FileHistory(), file, prune=prune, overwrite=True).changes


def _is_valid_without_other_edits(
    current: Documents, history: FileHistory, file: SourceFile, *, prune: bool, overwrite: bool
) -> bool:
    """Whether an invalid result is a conflict, rather than an error in the file."""
    trials = [] if overwrite else [(current, history)]
    if history.served is not None:
        # A server must start even if something that no file has is in the way.
        from_files = {key: it.body for key, it in history.records.items() if it.body is not None}
        trials += [(from_files, FileHistory()), ({}, FileHistory())]
    for documents, known in trials:
        merger = Merger(documents, known, file, prune=prune, overwrite=True)
        if not any(reference_problems(documents, merger.changes())):
            return True
    return False
