"""Compares and merges the values inside one definition. A list counts as one value."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

FieldPath: TypeAlias = tuple[str, ...]


class ValueDifference(NamedTuple):
    path: FieldPath
    stored: Any  # None: not set
    in_file: Any


def compare(stored: Any, in_file: Any, path: FieldPath = ()) -> Iterator[ValueDifference]:
    """Yield the innermost values that differ."""
    if stored == in_file:
        return
    if _is_mapping_or_unset(stored) and _is_mapping_or_unset(in_file) and (stored or in_file):
        stored, in_file = stored or {}, in_file or {}
        for key in stored | in_file:
            yield from compare(stored.get(key), in_file.get(key), (*path, key))
    else:
        yield ValueDifference(path, stored, in_file)


def merge(
    base: Any, stored: Any, in_file: Any, path: FieldPath = ()
) -> tuple[Any, list[ValueDifference]]:
    """Return `stored` with the changes from `base` to `in_file`, and the conflicts.

    Where both sides changed a value, the result has the file's.
    """
    if in_file in (base, stored):
        return stored, []
    if stored == base:
        return in_file, []
    if not _can_merge_by_key(base, stored, in_file):
        return in_file, [ValueDifference(path, stored, in_file)]
    old, ours, theirs = (it if isinstance(it, dict) else {} for it in (base, stored, in_file))
    merged, conflicts = {}, []
    for key in ours | theirs:
        value, found = merge(old.get(key), ours.get(key), theirs.get(key), (*path, key))
        conflicts += found
        if value is not None:
            merged[key] = value
    is_removed = not merged and None in (stored, in_file)
    return None if is_removed else merged, conflicts


def with_shared(base: Any, one: Any, other: Any) -> Any:
    """Return `base` with each value in which the other two agree."""
    if one == other:
        return one
    if not all(map(_is_mapping_or_unset, (base, one, other))):
        return base
    base, one, other = base or {}, one or {}, other or {}
    found = {key: with_shared(base.get(key), one.get(key), other.get(key)) for key in base | one}
    return {key: value for key, value in found.items() if value is not None} or None


def _can_merge_by_key(base: Any, stored: Any, in_file: Any) -> bool:
    if stored is None or in_file is None:  # removing a mapping removes each of its keys
        return isinstance(base, dict) and all(map(_is_mapping_or_unset, (stored, in_file)))
    return isinstance(stored, dict) and isinstance(in_file, dict)


def _is_mapping_or_unset(value: Any) -> bool:
    return value is None or isinstance(value, dict)
