"""Saves a posted form as a document of the set-up, or returns the form with its errors."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fastapi import HTTPException

from slotwise.config.errors import ConfigError, Problem
from slotwise.config.fields import values
from slotwise.config.fields.bounded import check_collections
from slotwise.config.fields.model import as_mapping
from slotwise.config.keys import WORK_SECTIONS, Body, Key
from slotwise.config.planning import Change
from slotwise.core.model.refusals import Conflict, NotFound, Outdated, Unavailable
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import editing, effects, spelling
from slotwise.services.setup.edit_rules import KeyForbidden, canonical_redacted
from slotwise.web.forms import conflicts, labels
from slotwise.web.forms.bound import BoundForm, FormErrors
from slotwise.web.forms.confirming import unconfirmed
from slotwise.web.forms.fields import FormValues, first_value
from slotwise.web.forms.form import Form, format_problem
from slotwise.web.forms.rows import Rows

_MAX_NEW_ROWS = 1000  # the most that a refused form is shown again with; each costs a kilobyte


@dataclass(frozen=True)
class Saved:
    """The result of a save that succeeded."""

    name: str
    has_changed: bool


def create(
    backend: Backend, caller: Caller, section: str, form: Form, typed: FormValues, base: Body
) -> Saved | BoundForm:
    """Creates a document from `base` and the typed values, under the name that was typed."""
    is_work = section in WORK_SECTIONS
    read_name = values.work_name if is_work or section == "source" else values.name
    parts, problems = [], []
    for part in ("site", "name") if is_work else ("name",):
        try:
            parts.append(read_name(first_value(typed, part)))
        except ConfigError as error:
            parts.append("unnamed")
            problems += [problem.under((part,)) for problem in error.problems]
    key = Key(section, "/".join(parts))
    bound = BoundForm(form, form.complete(typed, base), base, key=key)
    return _save(backend, caller, key, bound, typed, problems) or _show_again(bound, base)


def update(
    backend: Backend, caller: Caller, key: Key, form_for: Callable[[Body], Form], typed: FormValues
) -> Saved | BoundForm:
    """Saves the user's edits to a document, unless someone else has saved it meanwhile.

    In that case the form comes back with both edits merged, and says what the other person changed
    and what could not be merged, so that saving again is an informed choice.
    """
    version = first_value(typed, "version")
    try:
        current, current_version = editing.read_document(backend, caller, key)
    except NotFound as error:
        return _bind_deleted(key, form_for, typed, error)
    if version == current_version:
        form = form_for(current)
        bound = BoundForm(form, form.complete(typed, current), current, version, key=key)
        if saved := _save(backend, caller, key, bound, typed, []):
            return saved
        if not isinstance(bound.caught, Outdated):
            return _show_again(bound, current)
        current, current_version = editing.read_document(backend, caller, key)
    editing.require_changeable(backend, caller, key)
    base = _posted_base(key, typed)
    if base is None:
        raise HTTPException(400, "The form did not arrive whole. Open it again.")
    form = form_for(current)
    merged, conflict = conflicts.resolve(key, form_for(base), form, typed, base, current)
    bound = BoundForm(
        form, merged, current, current_version, conflict=conflict, status=409, key=key
    )
    return _show_again(bound, current)


def delete(
    backend: Backend, caller: Caller, key: Key, version: str | None = None, dry_run: bool = False
) -> None:
    """Deletes a document. A refusal lists what still uses it by name, rather than by key path."""
    try:
        editing.delete_document(backend, caller, key, version, dry_run)
    except ConfigError as error:
        users = [labels.place_of(key, {}, it.path) or format_problem(it) for it in error.problems]
        listed = "\n".join([*dict.fromkeys(users), *["and more"] * error.has_more])
        raise Conflict(f"{key.name} is still in use, so it was not deleted:\n{listed}") from None


def _save(
    backend: Backend,
    caller: Caller,
    key: Key,
    bound: BoundForm,
    posted: FormValues,
    problems: list[Problem],
) -> Saved | None:
    """Returns None if nothing was saved, and leaves the reason in `bound`."""
    body, unreadable = bound.form.read(bound.typed, bound.base)
    if problems or unreadable:
        bound.add_problems([*unreadable, *problems, *_problems_in_fields(key, body, bound)])
        return None
    save = partial(
        editing.save_document, backend, caller, key, body, bound.version, may_add_site=False
    )
    with bound.collect_errors(KeyForbidden, Conflict, Unavailable):
        if not save(dry_run=True):
            return Saved(key.name, has_changed=False)
        before = None if bound.version is None else bound.base
        change = Change(key, before, canonical_redacted(key, body))
        found = [
            *effects.large_effects(backend, caller, [change]),
            *spelling.unknown_names(backend, caller, change),
        ]
        bound.confirmation = unconfirmed(change, found, posted)
        if bound.confirmation is None:
            return Saved(key.name, has_changed=bool(save()))
        bound.status = 409
    return None


def _problems_in_fields(key: Key, body: Body, bound: BoundForm) -> list[Problem]:
    """Validates the other fields too, so that one attempt shows every error.

    Problems of the document as a whole are left out, since they follow from those in the fields.
    """
    try:
        canonical_redacted(key, body)
    except ConfigError as error:
        return [it for it in error.problems if bound.form.field_at(it.path, bound.typed)]
    return []


def _bind_deleted(
    key: Key, form_for: Callable[[Body], Form], typed: FormValues, error: NotFound
) -> BoundForm:
    if (base := _posted_base(key, typed)) is None:
        raise error
    form = form_for(base)
    errors = FormErrors(general=[f"{error} It was deleted or given away while you were editing."])
    merged, version = form.complete(typed, base), first_value(typed, "version")
    return _show_again(BoundForm(form, merged, base, version, errors, status=404), {})


def _show_again(bound: BoundForm, stored: Body) -> BoundForm:
    """Returns the form, or raises if its page would be far larger than that of `stored`."""
    lists = [each for each in bound.form.fields if isinstance(each, Rows)]
    shown = bound.form.show(stored)
    new_rows = sum(len(each.rows(bound.typed)) - len(each.rows(shown)) for each in lists)
    listed = (
        len(bound.conflict.their_changes) + len(bound.conflict.clashes) if bound.conflict else 0
    )
    if new_rows + listed <= _MAX_NEW_ROWS:
        return bound
    causes = [*bound.errors.general, *bound.errors.by_field.values()]
    if bound.conflict:
        causes.append("Someone else saved this while you were editing.")
    too_long = "Nothing was saved, and the form is too long to show again. Go back to it."
    raise HTTPException(bound.status, "\n".join([*causes, too_long]))


def _posted_base(key: Key, typed: FormValues) -> Body | None:
    try:
        text = first_value(typed, "base")
        check_collections(text.encode())
        return canonical_redacted(key, dict(as_mapping(json.loads(text))))
    except (ValueError, RecursionError):
        return None
