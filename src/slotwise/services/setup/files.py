"""Applies files to the set-up, and exports the set-up as a file."""

from collections.abc import Sequence
from typing import Literal

from slotwise.config.errors import MAX_PROBLEMS, ConfigError, Problem
from slotwise.config.file.export import export
from slotwise.config.file.reader import read_files
from slotwise.config.file.source import NamedFile, SourceFile, digest_of_files
from slotwise.config.keys import Documents
from slotwise.config.merging.differences import NAME, Difference
from slotwise.config.merging.plan import FilePlan, MergeConflicts, plan_file
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import definitions, differences, effects
from slotwise.services.setup.definitions import ChangeView, EditPlan
from slotwise.services.setup.differences import DifferenceView
from slotwise.services.snapshots import Definitions
from slotwise.store import file_records


class KeptView(DifferenceView):
    """An edit made in another way that stays, since the file has not changed that value."""

    action: Literal["keep"] = "keep"


class EffectView(effects.Effect):
    """A large effect that the changes of a dry run would have."""

    action: Literal["warn"] = "warn"


class FileConflict(ConfigError):
    """A file has changed what someone else has changed too."""

    def __str__(self) -> str:
        return (
            f"{super().__str__()}\nNothing was applied, so that no edit is lost. Make the file and "
            "the set-up agree, or let the file win everywhere with --overwrite."
        )


def apply_files(
    backend: Backend,
    caller: Caller,
    files: Sequence[NamedFile],
    *,
    prune: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    explain: bool = False,
) -> list[ChangeView | KeptView | EffectView]:
    """Return the changes. With `explain`, kept edits and a dry run's large effects follow them."""
    access.require_admin(caller, "apply a file")
    file = read_files(files)
    plans: list[FilePlan] = []

    def make_plan() -> EditPlan:
        current, plan = plan_merge(backend, file, prune=prune, overwrite=overwrite)
        if not dry_run:
            definitions.refuse_new_work_while_off(backend, caller, plan.changes)
        plans[:] = [plan]
        return EditPlan(current, plan.changes, plan.record_edits)

    try:
        changes = definitions.carry_out(backend, caller, make_plan, dry_run=dry_run)
    except MergeConflicts as error:
        raise _refusal(backend, file, error.conflicts) from None
    if not dry_run:
        _settle_startup_file(backend, files, file)
    if not explain:
        return [*changes]
    [plan] = plans
    large = effects.large_effects(backend, caller, plan.changes) if dry_run and changes else []
    kept = differences.describe(backend, plan.kept)
    return [
        *changes,
        *(KeptView(**dict(it)) for it in kept),
        *(EffectView(**dict(it)) for it in large),
    ]


def export_file(backend: Backend, caller: Caller) -> str:
    access.require_admin(caller, "export the set-up")
    return export(backend.documents())


def plan_merge(
    backend: Backend,
    file: SourceFile,
    *,
    prune: bool = False,
    overwrite: bool = False,
    served: Documents | None = None,
) -> tuple[Definitions, FilePlan]:
    with backend.snapshots.read() as (connection, current):
        records = file_records.load_file_records(connection)
    return current, plan_file(
        current.documents, records, file, prune=prune, overwrite=overwrite, served=served
    )


def _problem(file: SourceFile, conflict: Difference, message: str) -> Problem:
    path = ("renamed_from",) if conflict.path == NAME else conflict.path
    return file.placed(conflict.key, Problem(path, None, message))


def _refusal(backend: Backend, file: SourceFile, conflicts: list[Difference]) -> FileConflict:
    shown = conflicts[: MAX_PROBLEMS + 1]
    views = differences.describe(backend, shown)
    return FileConflict(
        _problem(file, conflict, view.message) for conflict, view in zip(shown, views, strict=True)
    )


def _settle_startup_file(backend: Backend, files: Sequence[NamedFile], file: SourceFile) -> None:
    """Forget the start-up file's conflicts that a file has settled.

    If it is this node's start-up file, as that is now, the next start goes on from here.
    """
    source = backend.startup_source
    digest = digest_of_files(files)
    is_startup_file = source is not None and digest == digest_of_files(source.read())
    with backend.database.read() as connection:
        settled = file_records.load_conflicts(connection).keys() & file.documents.keys()
    if settled or is_startup_file:
        with backend.database.write() as transaction:
            file_records.delete_conflicts(transaction, settled)
            if source and is_startup_file:
                file_records.save_served(transaction, source.node, digest, file.documents)
