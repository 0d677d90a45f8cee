"""From a posted form to a saved document, or to the same form again with what went wrong."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError, Problem
from slotwise.config.fields import values
from slotwise.config.fields.bounded import check_collections
from slotwise.config.keys import Body, Key
from slotwise.config.planning import Change, FieldChange, describe_change
from slotwise.core.model.refusals import Conflict, NotFound, Outdated, Unavailable
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import editing
from slotwise.services.setup.edit_rules import KeyForbidden
from slotwise.web.forms.fields import Field, FormValues, first_value, normalize_newlines
from slotwise.web.forms.form import FieldGroup, Form, FormErrors, applies, format_problem
from slotwise.web.forms.rows import Rows

_MAX_CONTROLS = 30_000  # a chain has three for each task
_MAX_NEW_ROWS = 1000  # that a refused form is shown again with, at a kilobyte each


async def _typed(request: Request) -> FormValues:
    data = await request.form(max_files=0, max_fields=_MAX_CONTROLS)
    typed: FormValues = {}
    for name, value in data.multi_items():
        typed.setdefault(name, []).append(normalize_newlines(str(value)))
    return typed


FormValuesDep = Annotated[FormValues, Depends(_typed)]


@dataclass(frozen=True)
class BoundForm:
    """A form as it is filled in."""

    form: Form
    typed: FormValues
    base: Body  # the document that the user began from
    version: str | None  # None: it is new
    errors: FormErrors = field(default_factory=FormErrors)
    theirs: list[FieldChange] | None = None  # what someone else changed meanwhile
    status: int = 200

    @property
    def base_text(self) -> str:
        return json.dumps(self.base)

    def text(self, name: str) -> str:
        return first_value(self.typed, name)

    def applies(self, each: Field) -> bool:
        return applies(each, self.typed)

    def is_open(self, group: FieldGroup) -> bool:
        return any(
            each.name in self.errors.by_field or each.take(self.typed) != each.show({})
            for each in group.fields
        )


def bind_new(form: Form, start: Body) -> BoundForm:
    return BoundForm(form, form.show(start), {}, None)


def bind_existing(form: Form, body: Body, version: str) -> BoundForm:
    return BoundForm(form, form.show(body), body, version)


def create(
    backend: Backend, caller: Caller, section: str, form: Form, typed: FormValues, base: Body
) -> Key | BoundForm:
    """The key that was saved, or the sheet to show again."""
    is_work = section in ("task", "chain")
    parts, problems = [], []
    for part in ("site", "name") if is_work else ("name",):
        try:
            parts.append((values.work_name if is_work else values.name)(first_value(typed, part)))
        except ConfigError as error:
            parts.append("unnamed")
            problems += [problem.under((part,)) for problem in error.problems]
    bound = BoundForm(form, form.merge_edits(typed, base, base), base, None)
    return _save(backend, caller, Key(section, "/".join(parts)), bound, problems)


def update(
    backend: Backend, caller: Caller, key: Key, form_for: Callable[[Body], Form], typed: FormValues
) -> Key | BoundForm:
    """Someone else's edit is never overwritten unseen, and never costs the user their typing."""
    version = first_value(typed, "version")
    try:
        current, current_version = editing.read_document(backend, caller, key)
    except NotFound as error:
        return _gone(key, form_for, typed, error)
    form = form_for(current)
    if version == current_version:
        bound = BoundForm(form, form.merge_edits(typed, current, current), current, version)
        try:
            return _save(backend, caller, key, bound, [])
        except Outdated:
            current, current_version = editing.read_document(backend, caller, key)
    editing.require_changeable(backend, caller, key)
    base = _base(key, typed)
    if base is None:
        raise HTTPException(400, "The form did not arrive whole. Open it again.")
    theirs = describe_change(Change(key, base, current), {}).fields
    kept = form.merge_edits(typed, base, current)
    return _refused(
        BoundForm(form, kept, current, current_version, theirs=theirs, status=409), current
    )


def delete(backend: Backend, caller: Caller, key: Key) -> None:
    """What still uses it is named as a person would, not by its place in a file."""
    try:
        editing.delete_document(backend, caller, key)
    except ConfigError as error:
        users = [
            f"{it.path[1]}/{it.path[3]}" if it.path[:1] == ("sites",) else format_problem(it)
            for it in error.problems
        ]
        listed = "\n".join([*dict.fromkeys(users), *["and more"] * error.has_more])
        raise Conflict(f"{key.name} is still in use, so it was not deleted:\n{listed}") from None


def _save(
    backend: Backend, caller: Caller, key: Key, bound: BoundForm, problems: list[Problem]
) -> Key | BoundForm:
    def again(status: int, found: list[Problem]) -> BoundForm:
        errors = bound.form.locate_errors(found, bound.typed)
        return _refused(replace(bound, errors=errors, status=status), bound.base)

    body, unread = bound.form.read(bound.typed, bound.base)
    if problems or unread:
        return again(422, [*unread, *problems, *_problems_in_fields(key, body, bound)])
    try:
        editing.save_document(backend, caller, key, body, bound.version)
    except ConfigError as error:
        return again(422, error.problems)
    except KeyForbidden as error:
        return again(403, [_as_problem(error, error.key)])
    except editing.NameTaken as error:
        return again(409, [_as_problem(error, "name")])
    except Outdated:
        raise
    except (Conflict, Unavailable) as error:
        return again(409 if isinstance(error, Conflict) else 503, [_as_problem(error)])
    return key


def _problems_in_fields(key: Key, body: Body, bound: BoundForm) -> list[Problem]:
    """So that one try shows every fault. Those of the whole follow from the fields' own."""
    try:
        canonical_body(key, body)
    except ConfigError as error:
        return [it for it in error.problems if bound.form.locate_errors([it], bound.typed).by_field]
    return []


def _gone(
    key: Key, form_for: Callable[[Body], Form], typed: FormValues, error: NotFound
) -> BoundForm:
    if (base := _base(key, typed)) is None:
        raise error
    form = form_for(base)
    errors = FormErrors(general=[f"{error} It was deleted or given away while you were editing."])
    kept = form.merge_edits(typed, base, base)
    return _refused(
        BoundForm(form, kept, base, first_value(typed, "version"), errors, status=404), {}
    )


def _refused(bound: BoundForm, stored: Body) -> BoundForm:
    """The sheet to show again, unless that would take a far larger page than `stored` does."""
    lists = [each for each in bound.form.fields if isinstance(each, Rows)]
    shown = bound.form.show(stored)
    new_rows = sum(len(each.rows(bound.typed)) - len(each.rows(shown)) for each in lists)
    if new_rows + len(bound.theirs or ()) <= _MAX_NEW_ROWS:
        return bound
    causes = [*bound.errors.general, *bound.errors.by_field.values()]
    if bound.theirs is not None:
        causes.append("Someone else saved this while you were editing.")
    too_long = "Nothing was saved, and the form is too long to show again. Go back to it."
    raise HTTPException(bound.status, "\n".join([*causes, too_long]))


def _base(key: Key, typed: FormValues) -> Body | None:
    try:
        text = first_value(typed, "base")
        check_collections(text.encode())
        return canonical_body(key, json.loads(text))
    except (ValueError, RecursionError):
        return None


def _as_problem(error: Exception, *path: str) -> Problem:
    return Problem(path, None, str(error).removesuffix("."))
