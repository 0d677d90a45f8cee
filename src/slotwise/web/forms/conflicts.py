"""Puts a user's edit on top of one that someone else saved meanwhile, and says what came of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from slotwise.config.errors import ConfigError
from slotwise.config.keys import Body, Key
from slotwise.config.planning import Change, describe_change
from slotwise.services.setup.edit_rules import canonical_redacted
from slotwise.web.forms import labels
from slotwise.web.forms.fields import (
    BOTH_CHANGED,
    Clash,
    Difference,
    Field,
    FormValues,
    Merged,
    Variant,
)
from slotwise.web.forms.form import Form, applies

_GONE = "Their change has taken this field away, so the form does not hold yours."


@dataclass(frozen=True)
class EditConflict:
    """What someone else changed, and where that could not be merged with the user's edit."""

    their_changes: list[Difference]
    clashes: list[Clash]


def resolve(
    key: Key, opened: Form, form: Form, typed: FormValues, base: Body, current: Body
) -> tuple[FormValues, EditConflict]:
    """Merges what was typed into `opened`, the form of `base`, into `form`, that of `current`."""
    was = form.show(base) | opened.show(base)
    yours = was | _as_stored(key, opened, typed, base)
    values, clashes = _merge(form, was, form.show(current), yours)
    clashes += _lost_edits(opened, form, was, yours)
    return values, EditConflict(_differences(form, key, base, current), clashes)


def _as_stored(key: Key, form: Form, typed: FormValues, base: Body) -> FormValues:
    """Spells valid values as they are stored, so that 5pm is known to be 17:00."""
    typed = form.complete(typed, base)
    body, problems = form.read(typed, base)
    try:
        return typed if problems else form.show(canonical_redacted(key, body))
    except ConfigError:
        return typed


def _merge(form: Form, was: FormValues, theirs: FormValues, yours: FormValues) -> Merged:
    values, clashes = dict(theirs), []
    fields = [each for each in form.fields if not each.locked]
    for variant in [each for each in fields if isinstance(each, Variant)]:
        part = [variant, *(each for each in fields if each.only[:1] == (variant.name,))]
        if _needs_own_variant(part, was, theirs, yours) and _needs_own_variant(
            part, was, yours, theirs
        ):
            both = _describe(part, theirs), _describe(part, yours)
            clashes.append(Clash(variant.full_label, *both, BOTH_CHANGED))
            for each in part:
                values |= each.own_values(yours)
                fields.remove(each)
    for each in fields:
        old, their, your = (each.own_values(it) for it in (was, theirs, yours))
        if not applies(each, yours) or your in (old, their):
            continue
        merged = Merged(your, []) if their == old else each.merge(was, theirs, yours)
        values |= merged.values
        clashes += merged.clashes
    return Merged(values, clashes)


def _lost_edits(old: Form, new: Form, was: FormValues, yours: FormValues) -> Iterator[Clash]:
    """Yields the edits of fields that the form no longer has, as when a task's kind has changed."""
    kept = {each.name for each in new.fields}
    for each in old.fields:
        if each.name not in kept and applies(each, yours) and each.differences(was, yours):
            yield Clash(each.full_label, "", each.describe(yours), _GONE)


def _differences(form: Form, key: Key, before: Body, after: Body) -> list[Difference]:
    """Lists what differs between two documents: first in the form's fields, and then elsewhere."""
    old, new = form.show(before), form.show(after)
    found = [it for each in form.fields for it in each.differences(old, new)]
    for change in describe_change(Change(key, before, after), {}).fields:
        if not any(f"{change.field}.".startswith(".".join((*it.path, ""))) for it in form.fields):
            label = labels.label_of(key.section, change.field.split("."), after)
            found.append(Difference(label, *map(labels.plain, (change.before, change.after))))
    return found


def _needs_own_variant(
    part: list[Field], was: FormValues, own: FormValues, other: FormValues
) -> bool:
    """Whether some of this side's edit would be lost under the variant that the other side has."""
    variant, *fields = part
    if not variant.differences(own, other):
        return False
    only_here = [each for each in fields if applies(each, own) and not applies(each, other)]
    return any(each.differences(was, own) for each in (variant, *only_here))


def _describe(part: list[Field], typed: FormValues) -> str:
    variant, *fields = part
    texts = [(each.label, each.describe(typed)) for each in fields if applies(each, typed)]
    return "\n".join([variant.describe(typed), *(f"{it}: {text}" for it, text in texts if text)])
