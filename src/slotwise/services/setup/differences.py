"""Describes where a definition differs from its file, and who made each of those edits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from slotwise.config.errors import printable, quoted
from slotwise.config.keys import SPLIT_SECTIONS, Key
from slotwise.config.merging.differences import NAME, Difference
from slotwise.config.merging.records import stored_keys
from slotwise.core.model.clock import format_instant
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import Time, View
from slotwise.store import file_records
from slotwise.store.audit import AuditEntry
from slotwise.store.edit_history import edits_of_keys

MAX_DESCRIBED = 1000
_MAX_VALUE_CHARS = 500
_NO_BASE = ". What a file said before the upgrade is not known"

Kind = Literal["changed", "renamed", "deleted", "added", "invalid"]


class DifferenceView(View):
    """What was done to a definition other than by its file."""

    kind: Kind  # `added`: no file has it. `invalid`: the file's edits and others' do not fit
    section: str
    name: str
    field: str  # such as limits.default.daily_hours; empty for the whole definition
    path: tuple[str, ...]
    stored: Any  # None: not set
    in_file: Any
    problem: str | None
    edited_by: str | None
    edited_at: Time | None
    message: str


@dataclass(frozen=True, slots=True)
class Origin:
    """The file that a definition came from."""

    file: str  # empty if it had no name or may be several, or if the reader may not see that


def origin_of(backend: Backend, caller: Caller, key: Key) -> Origin | None:
    """Where a definition came from, if from a file. The caller must be allowed to read it."""
    with backend.database.read() as connection:
        records = file_records.load_file_records(connection, about=[key])
    for file_key, stored_key in stored_keys(records).items():
        if stored_key == key and (record := records[file_key]).body is not None:
            is_one_file = key.section not in SPLIT_SECTIONS and record.file != "-"
            return Origin(record.file if is_one_file and access.sees_everything(caller) else "")
    return None


def describe(backend: Backend, found: Sequence[Difference]) -> list[DifferenceView]:
    """Add who made each edit. Only an admin may read the result."""
    keys = {it.missing or it.stored_key for it in found[:MAX_DESCRIBED]}
    with backend.database.read() as connection:
        edits = edits_of_keys(connection, keys) if keys else {}
    return [_view(it, _edit_behind(it, edits.get(it.missing or it.stored_key, []))) for it in found]


def _kind(difference: Difference) -> Kind:
    if difference.problem:
        return "invalid"
    if difference.path:
        return "renamed" if difference.path == NAME else "changed"
    return "deleted" if difference.stored is None else "added"


def _edit_behind(difference: Difference, entries: list[AuditEntry]) -> AuditEntry | None:
    """The latest edit that could have made a difference."""
    if difference.problem and not difference.missing:
        return None  # any of several edits may have
    kind = "deleted" if difference.missing else _kind(difference)
    if verb := {"renamed": "rename_", "deleted": "delete_", "added": "add_"}.get(kind):
        return next((it for it in entries if it.action.startswith(verb)), None)
    field = printable(".".join(difference.path))
    starts = f"{field}: ", f"{field}."  # each line of an edit's detail begins with a field
    return next(
        (it for it in entries if any(line.startswith(starts) for line in it.detail.splitlines())),
        None,
    )


def _view(difference: Difference, edit: AuditEntry | None) -> DifferenceView:
    kind = _kind(difference)
    has_values = kind in ("changed", "renamed")
    return DifferenceView(
        kind=kind,
        section=difference.key.section,
        name=difference.stored_key.name,
        field=".".join(difference.path),
        path=difference.path,
        stored=difference.stored if has_values else None,
        in_file=difference.in_file if has_values else None,
        problem=difference.problem or None,
        edited_by=edit and edit.actor,
        edited_at=edit and edit.at,
        message=_message(difference, edit) + ("" if difference.is_base_known else _NO_BASE),
    )


def _message(difference: Difference, edit: AuditEntry | None) -> str:
    by = f" by {printable(edit.actor)} on {format_instant(edit.at)}" if edit else ""
    stored, in_file = difference.stored, difference.in_file
    match _kind(difference):
        case "invalid":
            last = f". It was deleted{by}" if edit else ""
            return f"this does not fit with edits made elsewhere: {difference.problem}{last}"
        case "deleted":
            return f"the file has it, but it was deleted{by}"
        case "added":
            return f"it was added{by}, and no file has it"
        case "renamed":
            return f"the file calls it {quoted(in_file)}, but it was renamed {quoted(stored)}{by}"
    said = "leaves it out" if in_file is None else f"says {_format(in_file)}"
    if stored is None:
        return f"the file {said}, but it {f'was cleared{by}' if edit else 'is not set'}"
    return f"the file {said}, but it {'was set to' if edit else 'is'} {_format(stored)}{by}"


def _format(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return printable(text if len(text) <= _MAX_VALUE_CHARS else f"{text[:_MAX_VALUE_CHARS]}…")
