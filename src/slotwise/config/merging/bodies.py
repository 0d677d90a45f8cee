"""Merges two sides' edits of one definition. Files, imports and syncs all go through here."""

from typing import NamedTuple

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError, Problem
from slotwise.config.keys import Body, Key
from slotwise.config.merging import values
from slotwise.config.merging.values import ValueDifference


class MergedBody(NamedTuple):
    body: Body  # where the two conflict, it has the incoming value
    conflicts: list[ValueDifference]
    problems: list[Problem]  # of edits that are each valid, but not together


def merge_bodies(key: Key, base: Body, stored: Body, incoming: Body) -> MergedBody:
    """Give `stored` the changes from `base` to `incoming`."""
    merged, conflicts = values.merge(base, stored, incoming)
    if conflicts or merged in (stored, incoming):
        return MergedBody(merged, conflicts, [])
    try:
        meant = canonical_body(key, merged)
    except ConfigError as error:
        return MergedBody(merged, [], list(error.problems))
    # A default may fill a gap: with `purge` removed here and its age changed there, it is on again.
    altered = [name for name in merged | meant if merged.get(name) != meant.get(name)]
    conflicts = [ValueDifference((it,), stored.get(it), incoming.get(it)) for it in altered]
    return MergedBody(merged, conflicts, [])
