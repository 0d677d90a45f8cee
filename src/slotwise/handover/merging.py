"""Merges Tableau's version of one definition with Slotwise's, key by key.

The merge is three-way, like that of a file. Its base is what Tableau said last time. Where both
sides have changed a value, Slotwise's stays and the base does not move, so that every later merge
finds the conflict again until someone settles it.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from itertools import islice, product
from typing import Any, NamedTuple

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError
from slotwise.config.keys import Body, Key
from slotwise.config.merging import values
from slotwise.config.merging.bodies import merge_bodies
from slotwise.config.merging.values import ValueDifference

_TIMES = ("every", "daily", "weekly", "monthly", "cron", "between", "days", "timezone")
_WORK = ("datasource", "workbook", "flow", "mode", "outputs", "parameters", "subscription", "steps")
_OWN_DAYS = ("business_days", "dates")  # Tableau has neither, but they take the place of its `days`
TABLEAUS_KEYS = frozenset(
    {*_TIMES, *_OWN_DAYS, *_WORK, "serial", "schedule", "priority", "owner", "enabled"}
)

UNKNOWN = "(unknown)"  # in a base, it equals neither side's value
_MAX_GUESSES = 256
_PRIORITIES = ("critical", *range(1, 101))


class Side(StrEnum):
    SLOTWISE = "slotwise"
    TABLEAU = "tableau"


class Merged(NamedTuple):
    body: Body
    base: Body  # for the next merge, once `body` is stored
    conflicts: list[ValueDifference]  # each with Slotwise's value, and then Tableau's


def tableaus_part(body: Body) -> Body:
    return {name: value for name, value in body.items() if name in TABLEAUS_KEYS}


def merge(key: Key, base: Body, stored: Body, theirs: Body, winner: Side | None = None) -> Merged:
    """`base` and `theirs` hold only Tableau's keys. `winner` settles any conflicts."""
    ours = tableaus_part(stored)
    own = {name: value for name, value in stored.items() if name not in ours}
    taken, conflicts, _ = merge_bodies(key, own | base, stored, own | theirs)
    kept = merge_bodies(key, own | base, own | theirs, stored).body
    result = taken if winner is Side.TABLEAU else kept
    if result != stored and not _is_valid(key, result):  # the two sides' changes do not fit
        if "schedule" in theirs:
            own.pop("calendar", None)  # only work with no schedule has one of its own
        taken, kept, conflicts = own | theirs, stored, list(values.compare(ours, theirs))
    if winner:
        return Merged(taken if winner is Side.TABLEAU else kept, theirs, [])
    return Merged(kept, agreed(base, kept, theirs), conflicts)


def agreed(base: Body, stored: Body, theirs: Body) -> Body:
    """The base, moved on wherever the two sides now have the same value."""
    return values.with_shared(base, tableaus_part(stored), theirs) or {}


def recover_base(stored: Body, theirs: Body, was_imported: Callable[[Body], bool]) -> Body:
    """The base of a definition of which there is only a digest, or no record at all.

    Unless both sides changed the same value, the base is a blend of the two, and the digest shows
    which. Failing that, each value in which they differ is a conflict.
    """
    ours = tableaus_part(stored)
    guesses = list(islice(_blends(ours, theirs), _MAX_GUESSES))
    if ours.get("priority") != theirs.get("priority"):  # which has few enough values to try all
        rests = [{name: it for name, it in each.items() if name != "priority"} for each in guesses]
        guesses += [*rests, *(it | {"priority": number} for it in rests for number in _PRIORITIES)]
    if found := next(filter(was_imported, guesses), None):
        return dict(found)
    base: Body = _unknown_where_different(ours, theirs)
    base.pop("enabled", None)  # so that it is disabled if either side says so
    return base


def describe_conflicts(conflicts: Sequence[ValueDifference]) -> str:
    """Such as "priority is 5 here, and 70 in Tableau"."""
    return "; ".join(
        f"{'.'.join(path)} is {_shown(ours)} here, and {_shown(theirs)} in Tableau"
        for path, ours, theirs in conflicts
    )


def _shown(value: Any) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)


def _is_valid(key: Key, body: Body) -> bool:
    try:
        return canonical_body(key, body) == body
    except ConfigError:
        return False


def _blends(ours: Any, theirs: Any) -> Iterator[Any]:
    if ours == theirs:
        yield ours
    elif isinstance(ours, dict) and isinstance(theirs, dict):
        names = list(ours | theirs)
        choices = (islice(_blends(ours.get(it), theirs.get(it)), _MAX_GUESSES) for it in names)
        for chosen in product(*choices):
            yield {name: it for name, it in zip(names, chosen, strict=True) if it is not None}
    else:
        yield from (ours, theirs)


def _unknown_where_different(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {it: _unknown_where_different(ours.get(it), theirs.get(it)) for it in ours | theirs}
    return ours if ours == theirs else UNKNOWN
