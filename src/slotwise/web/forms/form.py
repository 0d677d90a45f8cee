"""A form is a patch: only fields that were changed are written, onto the document as it is.

So a key that has no field, or a value that text cannot spell, comes through a save untouched.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from slotwise.config.errors import ConfigError, Problem
from slotwise.config.keys import Body
from slotwise.web.forms.fields import Field, FormValues, Variant, first_value, set_path


@dataclass(frozen=True)
class FieldGroup:
    title: str
    fields: Sequence[Field]
    folded: bool = False  # until it holds a value or a fault


@dataclass
class FormErrors:
    by_field: dict[str, str] = field(default_factory=dict)
    rows: set[tuple[str, int]] = field(default_factory=set)
    general: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.by_field or self.general)


@dataclass(frozen=True)
class Form:
    groups: Sequence[FieldGroup]

    @property
    def fields(self) -> list[Field]:
        return [each for group in self.groups for each in group.fields]

    def show(self, body: Body) -> FormValues:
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
        body, shown, problems = dict(base), self.show(base), []
        fields = [each for each in self.fields if not each.locked]
        for each in fields:
            if applies(each, shown) and not applies(each, typed):
                each.erase(body)
        for each in filter(lambda it: applies(it, typed), fields):
            try:
                if each.required and each.value(typed) is None:
                    problems.append(Problem(each.path, None, "this cannot be left empty"))
                    set_path(body, each.path, "")  # it may be the key that tells the body's kind
                elif each.take(typed) != each.take(shown) or not applies(each, shown):
                    each.write(body, typed)
            except ConfigError as error:
                problems += [problem.under(each.path) for problem in error.problems]
        return body, problems

    def merge_edits(self, typed: FormValues, base: Body, current: Body) -> FormValues:
        """What the user changed in `base`, and for the rest what `current` holds."""
        was, result = self.show(base), self.show(current)
        for each in self.fields:
            if not each.locked and each.take(typed) != each.take(was):
                result |= each.take(typed)
                if each.only and applies(each, typed):  # or their variant would hide it
                    result[each.only[0]] = typed[each.only[0]]
        return result

    def locate_errors(self, problems: Iterable[Problem], typed: FormValues) -> FormErrors:
        errors = FormErrors()
        for problem in problems:
            owner = max(self._owners(problem, typed), key=lambda it: len(it.path), default=None)
            if owner is None:
                errors.general.append(str(problem) if problem.path else format_problem(problem))
                continue
            errors.by_field.setdefault(owner.name, format_problem(problem))
            if (row := owner.row_at(problem.path[len(owner.path) :], typed)) is not None:
                errors.rows.add((owner.name, row))
        return errors

    def other_keys(self, body: Body) -> list[str]:
        return sorted(body.keys() - {each.path[0] for each in self.fields})

    def _owners(self, problem: Problem, typed: FormValues) -> Iterator[Field]:
        for each in self.fields:
            if applies(each, typed) and problem.path[: len(each.path)] == each.path:
                yield each


def applies(each: Field, typed: FormValues) -> bool:
    return not each.only or first_value(typed, each.only[0]) in each.only[1:]


def format_problem(problem: Problem) -> str:
    return f"{problem.cause[:1].upper()}{problem.cause[1:]}. {problem.hint}".rstrip()
