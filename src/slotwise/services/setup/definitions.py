"""Applies a file to the set-up, and exports the set-up as a file."""

from collections.abc import Callable, Sequence

from slotwise.config.file.export import export
from slotwise.config.file.reader import read_files
from slotwise.config.file.source import NamedFile, SourceFile
from slotwise.config.keys import Documents
from slotwise.config.planning import (
    Change,
    ChangeDescription,
    FieldChange,
    describe_change,
    edits_of,
    plan,
)
from slotwise.core.model.refusals import Conflict, Outdated, Unavailable
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.operations.controls import server_state
from slotwise.services.setup.edit_rules import redact
from slotwise.services.views import View
from slotwise.store.audit import AuditEvent
from slotwise.store.cluster.requests import Edit

_MAX_PLANS = 10

Planner = Callable[[Documents], list[Change]]  # given the current set-up, returns what to change


class ChangeView(View):
    action: str  # add, change or delete
    section: str
    name: str
    fields: list[FieldChange]
    inheriting_sites: list[str]  # those that a changed default limit applies to
    renamed_from: str | None = None  # the name that it had; the action is then `change`


def apply_files(
    backend: Backend, caller: Caller, files: Sequence[NamedFile], *, prune: bool, dry_run: bool
) -> list[ChangeView]:
    access.require_admin(caller, "apply a file")
    file = read_files(files)

    def planner(current: Documents) -> list[Change]:
        changes = plan(current, file, prune=prune)
        if not dry_run:
            refuse_new_work_while_off(backend, caller, changes)
        return changes

    return edit(backend, caller, planner, dry_run=dry_run)


def apply_at_start(backend: Backend, caller: Caller, file: SourceFile) -> list[ChangeView]:
    """Apply a node's start-up file.

    This works even while Slotwise is switched off, because a node must start before anyone can
    switch it on.
    """
    access.require_admin(caller, "apply a file")
    return edit(backend, caller, lambda current: plan(current, file, prune=False))


def export_file(backend: Backend, caller: Caller) -> str:
    access.require_admin(caller, "export the set-up")
    return export(backend.documents())


def edit(
    backend: Backend, caller: Caller, planner: Planner, *, dry_run: bool = False
) -> list[ChangeView]:
    """Plan an edit and send it to the leader. If the set-up changes meanwhile, plan it again."""
    for _ in range(_MAX_PLANS):
        current = backend.snapshots.definitions()
        changes = planner(current.documents)
        if not changes:
            return []
        views, audit_events = _describe(caller, current.documents, changes)
        if dry_run:
            return views
        request = edit_request(changes, current.revision)
        try:
            backend.ask(caller, request, audit_events)
        except Outdated:
            continue
        return views
    raise Conflict("Others kept changing the set-up meanwhile, so nothing was applied. Try again.")


def edit_request(changes: Sequence[Change], setup_revision: int) -> Edit:
    documents = [(*key, body) for key, body in edits_of(changes).items()]
    renames = [(*it.renamed_from, it.key.name) for it in changes if it.renamed_from]
    return Edit(documents, setup_revision, renames)


def refuse_new_work_while_off(backend: Backend, caller: Caller, changes: Sequence[Change]) -> None:
    adds_work = any(it.key.section in ("task", "chain") and it.before is None for it in changes)
    if adds_work and server_state(backend, caller).switched_off:
        raise Unavailable(
            "Slotwise is switched off, so no task can be created and nothing was applied. "
            "Run `slotwise switch on` first."
        )


def _describe(
    caller: Caller, current: Documents, changes: Sequence[Change]
) -> tuple[list[ChangeView], list[AuditEvent]]:
    """Describe the changes twice: for the caller, and in full for the audit log."""
    merged = {**current, **edits_of(changes)}
    result = {key: body for key, body in merged.items() if body is not None}
    views, audit_events = [], []
    for change in changes:
        key, description = change.key, describe_change(change, result)
        seen = description if access.sees_secrets(caller) else _redacted_description(caller, change)
        old = change.renamed_from
        views.append(
            ChangeView(
                action=description.action,
                section=key.section,
                name=key.name,
                fields=seen.fields,
                inheriting_sites=description.inheriting_sites,
                renamed_from=old.name if old else None,
            )
        )
        action = f"{'rename' if old else description.action}_{key.section}"
        subject = f"{old.name} -> {key.name}" if old else key.name
        detail = "\n".join(map(str, description.fields))
        audit_events.append(AuditEvent(caller.name, action, subject, key.site, detail))
    return views, audit_events


def _redacted_description(caller: Caller, change: Change) -> ChangeDescription:
    """Describe a change without the values that reading the document would hide from the caller."""
    before, after = (
        body and redact(caller, change.key, body) for body in (change.before, change.after)
    )
    return describe_change(Change(change.key, before, after), {})
