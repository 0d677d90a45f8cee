"""Checks the inputs that a set-up gives its work. The core's `InputMap` says what those are."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from slotwise.config.errors import Problem
from slotwise.config.keys import WORK_SECTIONS, Documents, Key
from slotwise.config.resolve import resolve_changed
from slotwise.config.tasks import step_keys
from slotwise.core.input_map import InputMap, Link
from slotwise.core.model.setup import Setup, When
from slotwise.core.source_map import SourceMap

_LINK_KEYS = ("after", "reads", "writes", "watches", "steps")


class _Place(NamedTuple):
    """A key of a task or a chain that makes one link of a cycle."""

    name: str
    field: str
    link: int


def cycle_problems(
    current: Documents, merged: Documents, edited: Iterable[Key]
) -> Iterator[tuple[Key, Problem]]:
    """Yield a cycle that an edit closes, if any. All that `merged` refers to must exist."""
    if not _with_changed(_LINK_KEYS, current, merged, edited):
        return
    work = {key.name: key for key in merged if key.section in WORK_SECTIONS}
    if all(merged[key].keys().isdisjoint(("after", "writes")) for key in work.values()):
        return
    linked = (key for key in work.values() if not merged[key].keys().isdisjoint(_LINK_KEYS))
    if not (cycle := _input_map(merged, linked).first_cycle()):
        return

    def was_edited(place: _Place) -> tuple[bool, bool]:
        before, after = current.get(work[place.name], {}), merged[work[place.name]]
        return before.get(place.field) != after[place.field], before != after

    place = max(_places(cycle), key=was_edited)
    told = "; ".join(map(_describe, cycle[place.link :] + cycle[: place.link]))
    hint = "Each run would lead to the next for ever, so take one of these out."
    keys = tuple(work[it.upstream] for it in cycle)
    problem = Problem((place.field,), None, f"this makes a cycle: {told}", hint, cycle=keys)
    yield work[place.name], problem


def idle_keys(
    current: Documents, merged: Documents, edited: Iterable[Key]
) -> Iterator[tuple[Key, Problem]]:
    """Yield each `when` that has no input to wait for, and each `after` that has no `when`."""
    keys = _with_changed(("when", *_LINK_KEYS), current, merged, edited)
    waiting = [key for key in keys if merged[key].get("when") not in (None, When.SCHEDULED)]
    steps = [step for key in waiting for step in step_keys(key, merged[key])]
    input_map = _input_map(merged, [*waiting, *steps])
    for key in waiting:
        inputs = input_map.inputs_of(key.name)
        if not (inputs.known or inputs.is_from_tableau):
            cause = f"{key.name} has no inputs, so no load ever starts it or holds it back"
            hint = "Give it a table that it reads, or other work to run after."
            yield key, Problem(("when",), None, cause, hint)
    for key in keys:
        if (
            "after" in merged[key]
            and "when" not in merged[Key("site", key.site or "")] | merged[key]
        ):
            cause = f"{key.name} does not run on loads, so it ignores the work that it is after"
            hint = "Set it to run when any, or all, of its inputs are loaded."
            yield key, Problem(("after",), None, cause, hint)


def _with_changed(
    fields: Sequence[str], current: Documents, merged: Documents, edited: Iterable[Key]
) -> list[Key]:
    return [
        key
        for key in edited
        if key.section in WORK_SECTIONS
        and key in merged
        and any(current.get(key, {}).get(it) != merged[key].get(it) for it in fields)
    ]


def _input_map(documents: Documents, keys: Iterable[Key]) -> InputMap:
    """The inputs of this work, without those that are learnt from Tableau or from dbt."""
    setup = resolve_changed(documents, Setup(), dict.fromkeys(keys))
    return InputMap(setup, SourceMap(setup, lambda _: None), lambda _: None, {})


def _places(cycle: Sequence[Link]) -> Iterator[_Place]:
    for index, link in enumerate(cycle):
        if link.input is None:
            yield _Place(link.upstream, "steps", index)
        elif link.input.tables:
            yield _Place(link.name, "reads", index)
            yield _Place(link.upstream, "writes", index)
        else:
            yield _Place(link.name, "after", index)


def _describe(link: Link) -> str:
    if link.input is None:
        return f"{link.name} is a step of {link.upstream}"
    if link.input.tables:
        return f"{link.name} reads {link.input.name}, which {link.upstream} writes"
    return f"{link.name} runs after {link.upstream}"
