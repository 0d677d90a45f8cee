"""Finds the reported tables that a misspelt name may have meant."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from difflib import SequenceMatcher

MAX_NEAREST = 3
_NEIGHBOURS = 8  # on each side, in each order
_COMPARED_CHARS = 100
_LEAST_LIKENESS = 0.75


def _parts(key: str) -> list[str]:
    """The table's own name first, and its source last."""
    source, _, name = key.partition("/")
    return [*reversed(name.split(".")), source]


def _from_the_start(key: str) -> str:
    return " ".join(_parts(key))


def _from_the_end(key: str) -> str:
    return key[::-1]


class NearestNames:
    """A typo leaves the start or the end of a table's own name whole.

    So the keys are sorted both ways, and a name is compared only with its neighbours.
    """

    def __init__(self, keys: Collection[str]) -> None:
        orders: list[Callable[[str], str]] = [_from_the_start, _from_the_end]
        self._sorted = [(order, sorted(keys, key=order)) for order in orders]

    def find(self, key: str) -> list[str]:
        near: set[str] = set()
        for order, keys in self._sorted:
            at = bisect_left(keys, order(key), key=order)
            near.update(keys[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS])
        scored = [(_likeness(key, it), it) for it in sorted(near)]
        scored.sort(key=lambda it: it[0], reverse=True)
        return [it for (own, _), it in scored[:MAX_NEAREST] if own >= _LEAST_LIKENESS]


def _likeness(one: str, other: str) -> tuple[float, float]:
    """Of their own names, and then of the whole. A shared schema alone makes no likeness."""
    return _ratio(_parts(one)[0], _parts(other)[0]), _ratio(one, other)


def _ratio(one: str, other: str) -> float:
    return SequenceMatcher(None, one[-_COMPARED_CHARS:], other[-_COMPARED_CHARS:]).ratio()
