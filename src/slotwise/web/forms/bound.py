"""A form together with its values, and with the errors that posting it ran into."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request, Response

from slotwise.asgi.errors import kind_of
from slotwise.config.errors import ConfigError, Problem
from slotwise.config.keys import Body, Key
from slotwise.config.wording import in_form
from slotwise.core.model.refusals import Refusal
from slotwise.services.setup.differences import Origin, origin_of
from slotwise.services.setup.edit_rules import KeyForbidden
from slotwise.services.setup.editing import NameTaken
from slotwise.web.forms import labels
from slotwise.web.forms.confirming import Confirmation
from slotwise.web.forms.conflicts import EditConflict
from slotwise.web.forms.fields import Field, FormValues, first_value, normalize_newlines
from slotwise.web.forms.form import FieldGroup, Form, applies, format_problem
from slotwise.web.rendering import render

_MAX_CONTROLS = 30_000  # a chain has three for each task


async def _posted_values(request: Request) -> FormValues:
    data = await request.form(max_files=0, max_fields=_MAX_CONTROLS)
    typed: FormValues = {}
    for name, value in data.multi_items():
        typed.setdefault(name, []).append(normalize_newlines(str(value)))
    return typed


FormValuesDep = Annotated[FormValues, Depends(_posted_values)]


@dataclass
class FormErrors:
    """The messages to show beside fields and above the form, and the rows to mark."""

    by_field: dict[str, str] = field(default_factory=dict)
    rows: set[tuple[str, int]] = field(default_factory=set)
    general: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.by_field or self.general)


@dataclass
class BoundForm:
    """All that a template needs to show a form, whether for the first time or after an error."""

    form: Form
    typed: FormValues = field(default_factory=dict)
    base: Body = field(default_factory=dict)  # the document that the user started from
    version: str | None = None  # the version of `base`, or None if nothing is stored yet
    errors: FormErrors = field(default_factory=FormErrors)
    caught: Exception | None = None  # the error that `collect_errors` caught
    conflict: EditConflict | None = None  # set if someone else saved meanwhile
    confirmation: Confirmation | None = None  # set if saving waits for the user to confirm
    status: int = 200
    key: Key | None = None  # of the document that the form saves
    origin: Origin | None = None  # set if the document came from a file

    @property
    def base_text(self) -> str:
        return json.dumps(self.base)

    @property
    def general_error(self) -> str:
        return "\n".join(self.errors.general)

    @property
    def kept_labels(self) -> list[str]:
        """What the document holds that the form has no field for."""
        return [labels.label_of_other(key) for key in self.form.other_keys(self.base)]

    def text(self, name: str) -> str:
        return first_value(self.typed, name)

    def error(self, name: str) -> str:
        return self.errors.by_field.get(name, "")

    def applies(self, each: Field) -> bool:
        return applies(each, self.typed)

    def is_open(self, group: FieldGroup) -> bool:
        """A folded group opens if any of its fields has an error or differs from the default."""
        return any(
            self.error(each.name) or each.own_values(self.typed) != each.show({})
            for each in group.fields
        )

    @contextmanager
    def collect_errors(self, *refusals: type[Refusal]) -> Iterator[None]:
        """Catches invalid input and the given refusals, and records them to show on the form.

        The block should end by returning, so that the code after it runs only after an error.
        """
        try:
            yield
        except ConfigError as error:
            self.caught = error
            self.add_problems(error.problems)
        except refusals as error:
            self.caught, self.status = error, kind_of(error).status
            message = in_form(error.args[0]) if error.args else str(error)
            if owner := self.form.field_at(_refused_path(error), self.typed):
                self.errors.by_field[owner.name] = message
            else:
                self.errors.general.append(message)

    def add_problems(self, problems: Iterable[Problem]) -> None:
        """Puts each problem beside its field, or above the form if it belongs to no field."""
        self.status = 422
        for problem in problems:
            owner = self.form.field_at(problem.path, self.typed)
            if owner is None:
                place = self.key and labels.place_of(self.key, self.base, problem.path)
                self.errors.general.append(
                    ": ".join(filter(None, (place, format_problem(problem))))
                )
                continue
            self.errors.by_field.setdefault(owner.name, format_problem(problem))
            if (row := owner.row_at(problem.path[len(owner.path) :], self.typed)) is not None:
                self.errors.rows.add((owner.name, row))


def bind_new(form: Form, initial: Body) -> BoundForm:
    return BoundForm(form, form.show(initial))


def bind_existing(form: Form, body: Body, version: str, key: Key | None = None) -> BoundForm:
    return BoundForm(form, form.show(body), body, version, key=key)


def render_form(request: Request, template: str, bound: BoundForm, /, **context: Any) -> Response:
    if bound.key and bound.version is not None:
        bound.origin = origin_of(request.app.state.backend, request.user, bound.key)
    return render(request, template, status_code=bound.status, bound=bound, **context)


def _refused_path(error: Refusal) -> tuple[str, ...]:
    if isinstance(error, KeyForbidden):
        return (error.key,)
    return ("name",) if isinstance(error, NameTaken) else ()
