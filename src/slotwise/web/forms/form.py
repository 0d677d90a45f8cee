"""Describes a form, and maps between its values and a document.

A form is a patch: only the fields that were changed are written to the document. So a key that has
no field, or a value that text cannot express, survives a save untouched.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from slotwise.config.errors import ConfigError, KeyPath, Problem
from slotwise.config.fields.model import MISSING
from slotwise.config.keys import Body
from slotwise.config.wording import as_sentence, in_form
from slotwise.web.forms.fields import Field, FormValues, Variant, first_value, set_path


@dataclass(frozen=True)
class FieldGroup:
    """Fields that are shown together under one title."""

    title: str
    fields: Sequence[Field]
    folded: bool = False  # collapsed, unless it holds a value or an error


@dataclass(frozen=True)
class Form:
    """The description of a form: which fields it has, and how they map to a document."""

    groups: Sequence[FieldGroup]

    @classmethod
    def of(cls, *fields: Field) -> Self:
        return cls([FieldGroup("", fields)])

    @property
    def fields(self) -> list[Field]:
        return [each for group in self.groups for each in group.fields]

    def show(self, body: Body) -> FormValues:
        """Returns the values with which the form shows a document."""
        variants = {
            name: texts
            for each in self.fields
            if isinstance(each, Variant)
            for name, texts in each.show(body).items()
        }
        typed: FormValues = {}
        for each in self.fields:
            typed |= each.show(body if applies(each, variants) else {})
        return typed

    def read(self, typed: FormValues, base: Body) -> tuple[Body, list[Problem]]:
        """Returns `base` with the changed fields written to it, and any problems in them."""
        body, shown, problems = dict(base), self.show(base), []
        fields = [each for each in self.fields if not each.locked]
        for each in fields:
            if applies(each, shown) and not applies(each, typed):
                each.erase(body)
        for each in filter(lambda it: applies(it, typed), fields):
            try:
                if each.required and each.value(typed) is None:
                    problems.append(Problem(each.path, None, MISSING))
                    set_path(body, each.path, "")  # the key may determine the kind
                elif each.own_values(typed) != each.own_values(shown) or not applies(each, shown):
                    each.write(body, typed)
            except ConfigError as error:
                problems += [problem.under(each.path) for problem in error.problems]
        return body, problems

    def complete(self, typed: FormValues, base: Body) -> FormValues:
        """Returns what was typed, with the values of `base` in the locked fields."""
        values = self.show(base)
        for each in self.fields:
            if not each.locked:
                values |= each.own_values(typed)
        return values

    def field_at(self, path: KeyPath, typed: FormValues) -> Field | None:
        """Returns the visible field that is responsible for a key path, if there is one."""
        owners = [
            it for it in self.fields if applies(it, typed) and path[: len(it.path)] == it.path
        ]
        return max(owners, key=lambda it: len(it.path), default=None)

    def other_keys(self, body: Body) -> list[str]:
        return sorted(body.keys() - {each.path[0] for each in self.fields} - {"type"})


def within(title: str, fields: Iterable[Field]) -> list[Field]:
    """Names fields after what they are part of, wherever they are named away from their form."""
    return [replace(each, title=f"{title}: {each.label}") for each in fields]


def applies(each: Field, typed: FormValues) -> bool:
    """Whether a field is visible, given the variant that is chosen."""
    return not each.only or first_value(typed, each.only[0]) in each.only[1:]


def format_problem(problem: Problem) -> str:
    return f"{as_sentence(in_form(problem.cause))} {in_form(problem.hint)}".rstrip()
