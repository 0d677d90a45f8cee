"""Finds where the stored set-up differs from what files say."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from slotwise.config.errors import Problem
from slotwise.config.imported import with_ties_of
from slotwise.config.keys import SETTINGS, SPLIT_SECTIONS, Body, Documents, Key
from slotwise.config.merging import values
from slotwise.config.merging.records import Records, aliases, stored_keys
from slotwise.config.merging.values import FieldPath
from slotwise.config.renaming import with_names

NAME: FieldPath = ("name",)  # no body has this key


@dataclass(frozen=True, slots=True)
class Difference:
    """One value, or with an empty path a whole definition, that is not as a file says."""

    key: Key  # as the file has it, or else as it is stored
    path: FieldPath
    stored: Any  # None: not set, or deleted
    in_file: Any
    stored_key: Key
    problem: str = ""  # why the two sides' edits are invalid together, if that is the conflict
    missing: Key | None = None  # what it needs, if that is the problem
    is_base_known: bool = True  # if not, it may be only the file that has changed


def differences(current: Documents, records: Records) -> Iterator[Difference]:
    """Yield what was edited elsewhere since a file last named it."""
    stored_as, renamed = stored_keys(records), aliases(records)
    for key in sorted(records, key=Key.order):
        record, stored_key = records[key], stored_as.get(key)
        if record.body is None:
            continue
        stored = stored_body(current, stored_key) if stored_key else None
        if stored_key is None or stored is None:
            yield Difference(key, (), None, record.body, stored_key or key)
            continue
        if stored_key != key:
            yield Difference(key, NAME, stored_key.name, key.name, stored_key)
        in_file = with_ties_of(stored, key, with_names(key, record.body, renamed))
        for found in values.compare(named_part(key, stored, in_file), in_file):
            yield Difference(key, *found, stored_key)


def in_no_file(current: Documents, records: Records) -> Iterator[Difference]:
    """Yield what no file names, which is what pruning would delete."""
    said = {stored: records[key].body for key, stored in stored_keys(records).items()}
    for key in sorted(current, key=Key.order):
        body, in_file = current[key], said.get(key, {})
        if key not in said and key != SETTINGS:
            yield Difference(key, (), body, None, key)
        elif key.section in SPLIT_SECTIONS and in_file is not None:
            rest = {name: it for name, it in body.items() if name not in in_file}
            yield from (Difference(key, *found, key) for found in values.compare(rest, {}))


def misfit(key: Key, stored_key: Key, problem: Problem) -> Difference:
    """The conflict of edits that are each valid, but not together."""
    path = tuple(part for part in problem.path if isinstance(part, str))
    missing = Key(*problem.missing) if problem.missing else None
    return Difference(key, path, None, None, stored_key, problem.cause, missing)


def stored_body(current: Documents, key: Key) -> Body | None:
    """A stored body. The settings always exist, though they are stored only if any is set."""
    return current.get(key, {} if key == SETTINGS else None)


def named_part(key: Key, body: Body, in_file: Body) -> Body:
    """The part of a body that a file speaks for."""
    if key.section not in SPLIT_SECTIONS:
        return body
    return {name: value for name, value in body.items() if name in in_file}
