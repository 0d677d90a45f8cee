"""Works out the changes that an edit makes, and checks that the result is valid."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from slotwise.config.documents import canonical_body, clean_key
from slotwise.config.errors import Problem, printable, raise_any
from slotwise.config.inputs import cycle_problems
from slotwise.config.keys import SETTINGS, WORK_SECTIONS, Body, Documents, Key, with_edits
from slotwise.config.loads import named_after
from slotwise.config.references import ReferenceChecker

_NOT_SET = "(not set)"
_encode = json.JSONEncoder(ensure_ascii=False).encode


class Change(NamedTuple):
    """One document before and after an edit."""

    key: Key
    before: Body | None  # None: it is new
    after: Body | None  # None: it is deleted
    renamed_from: Key | None = None  # the key that `before` had


def edits_of(changes: Sequence[Change]) -> dict[Key, Body | None]:
    """The body that each key is left with, or None. A name that one change frees may be taken."""
    written = {change.key: change.after for change in changes if change.after is not None}
    return dict.fromkeys(change.renamed_from or change.key for change in changes) | written


def plan_edit(current: Documents, edits: Mapping[Key, Body | None]) -> list[Change]:
    """The changes that `edits` would make. Each is a body as typed, or None to delete.

    A problem in an edited document has a path relative to its body, as a form needs. In any other
    document, the path starts at the top of the file.
    """
    wanted = {
        clean_key(key): None if raw is None else canonical_body(key, raw)
        for key, raw in edits.items()
    }
    if wanted.get(SETTINGS) == {}:
        wanted[SETTINGS] = None
    changes = _changes(current, wanted)
    raise_any(
        problem if key in wanted else problem.under(key.path)
        for key, problem in reference_problems(current, changes)
    )
    return changes


def _changes(current: Documents, wanted: Mapping[Key, Body | None]) -> list[Change]:
    keys = sorted((key for key, body in wanted.items() if body != current.get(key)), key=Key.order)
    return [Change(key, current.get(key), wanted[key]) for key in keys]


def reference_problems(current: Documents, changes: list[Change]) -> Iterator[tuple[Key, Problem]]:
    """Yield what the changes would leave invalid. Paths are relative to each document's body."""
    merged = with_edits(current, edits_of(changes))
    references = ReferenceChecker(current, merged)
    is_whole = True
    for key in _affected(merged, changes):
        for problem in references.problems(key):
            is_whole = False
            yield key, problem
    if is_whole:
        yield from cycle_problems(current, merged, (it.key for it in changes))


def _affected(merged: Documents, changes: list[Change]) -> Iterable[Key]:
    """The documents that the changes could have made invalid."""
    changed = dict.fromkeys(it.key for it in changes if it.after is not None)
    altered = [it.key for it in changes if it.before is not None]
    if any(key.section not in WORK_SECTIONS for key in altered):
        return changed | dict.fromkeys(merged)
    if sites := {key.site for key in altered if key.section == "task"}:
        changed |= {key: None for key in merged if key.section == "chain" and key.site in sites}
    if any(it.after is None or it.renamed_from for it in changes):
        changed |= {key: None for key, body in merged.items() if named_after(key, body)}
    return changed


@dataclass(frozen=True, slots=True)
class FieldChange:
    field: str  # such as limits.default.daily_hours
    before: Any  # None: left out
    after: Any

    def __str__(self) -> str:
        return printable(
            f"{self.field}: {_format_value(self.before)} -> {_format_value(self.after)}"
        )

    @classmethod
    def parse(cls, line: str) -> Self:
        """Read a line that `str` wrote, as the audit log holds it. Raises ValueError."""
        field, _, rest = line.partition(": ")
        before, rest = _parse_value(rest)
        after, rest = _parse_value(rest.removeprefix(" -> "))
        if rest:
            raise ValueError(line)
        return cls(field, before, after)


def _format_value(value: Any) -> str:
    return _NOT_SET if value is None else _encode(value)


def _parse_value(text: str) -> tuple[Any, str]:
    if text.startswith(_NOT_SET):
        return None, text.removeprefix(_NOT_SET)
    value, end = json.JSONDecoder().raw_decode(text)
    return value, text[end:]


@dataclass(frozen=True, slots=True)
class ChangeDescription:
    action: str  # add, change or delete
    fields: list[FieldChange]
    inheriting_sites: list[str]  # the sites that a changed default limit applies to


def describe_change(change: Change, documents: Documents) -> ChangeDescription:
    """List a change field by field. `documents` is the set-up after all the changes."""
    before, after = dict(_leaves(change.before or {})), dict(_leaves(change.after or {}))
    paths = [path for path in before | after if before.get(path) != after.get(path)]
    fields = [FieldChange(".".join(path), before.get(path), after.get(path)) for path in paths]
    defaults = [path[2:] for path in paths if path[:2] == ("limits", "default")]
    sites = [
        key.name
        for key in (documents if defaults and change.after else ())
        if key.section == "site"
        and any(("limits", "sites", key.name, *limit) not in after for limit in defaults)
    ]
    action = "add" if change.before is None else "delete" if change.after is None else "change"
    return ChangeDescription(action, fields, sorted(sites))


def _leaves(body: Body, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in body.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value
