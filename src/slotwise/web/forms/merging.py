"""Merges two people's edits of one value, set or sequence. None means that they clash."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
Item = TypeVar("Item", bound=Hashable)


def merge_values(was: T, theirs: T, yours: T) -> T | None:
    if yours == was:
        return theirs
    return yours if theirs in (was, yours) else None


def merge_sets(
    was: list[Item], theirs: list[Item], yours: list[Item], *, empty_is_all: bool = False
) -> list[Item] | None:
    """Keeps what either added, and drops what either removed."""
    if (plain := merge_values(was, theirs, yours)) is not None:
        return plain
    old, their, your = set(was), set(theirs), set(yours)
    # If each put something else in the place of 05:00, neither asked for two firings.
    if old - their - your and their - old and your - old and their - old != your - old:
        return None
    removed = old - (their & your)
    merged = [item for item in dict.fromkeys([*theirs, *yours]) if item not in removed]
    return None if empty_is_all and not (merged and theirs and yours) else merged


class _Edit(NamedTuple, Generic[Item]):
    """Puts `items` in the place of those from `start` up to `end`."""

    start: int
    end: int
    items: tuple[Item, ...]

    @property
    def lengthens(self) -> bool:
        return len(self.items) > self.end - self.start


def merge_sequences(
    was: list[Item],
    theirs: list[Item],
    yours: list[Item],
    *,
    names_in: Callable[[Item], Iterable[str]],
) -> list[Item] | None:
    """Makes both sides' edits, if they are in different places and concern different names.

    A move is two edits that concern one name, so it is never merged: an item that the other side
    put next to the moved one would have no certain place.
    """
    edits = sorted({*_edits(was, theirs), *_edits(was, yours)}, key=lambda it: (it.start, it.end))
    for first, second in pairwise(edits):
        add_at_one_place = first.end == second.start and first.lengthens and second.lengthens
        if first.end > second.start or add_at_one_place:
            return None
    concerned = [
        {name for item in (*was[start:end], *items) for name in names_in(item)}
        for start, end, items in edits
    ]
    if sum(map(len, concerned)) > len(set().union(*concerned)):
        return None
    merged = list(was)
    for start, end, items in reversed(edits):
        merged[start:end] = items
    return merged


def _edits(was: Sequence[Item], now: Sequence[Item]) -> list[_Edit[Item]]:
    return [
        _Edit(start, end, tuple(now[first:last]))
        for tag, start, end, first, last in SequenceMatcher(None, was, now).get_opcodes()
        if tag != "equal"
    ]
