"""The names of tables, and how two spellings of one are matched.

dbt, Tableau and OpenLineage each quote a name in their own way, and may leave out its first parts.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

V = TypeVar("V")

_QUOTES = str.maketrans("", "", '"`[]')


@lru_cache(maxsize=2**16)
def plain_name(table: str) -> str:
    """`source/table` without quotes, and without what comes before a gap, as in `db..orders`."""
    source, _, name = table.partition("/")
    parts = [part.strip() for part in name.translate(_QUOTES).split(".")]
    gap = max((at for at, part in enumerate(parts[:-1]) if not part), default=-1)
    return f"{source}/{'.'.join(parts[gap + 1 :])}"


@lru_cache(maxsize=2**16)
def table_key(table: str) -> str:
    """The form of `source/table` in which names are compared. A source's name keeps its case."""
    source, _, name = plain_name(table).partition("/")
    return f"{source}/{unicodedata.normalize('NFC', name.casefold())}"


def source_of(table: str) -> str:
    return table.partition("/")[0]


def _shorter(key: str) -> Iterator[str]:
    source, _, name = key.partition("/")
    while name := name.partition(".")[2]:
        yield f"{source}/{name}"


class TableIndex(Generic[V]):
    """Finds values by a table's key. Two keys match if one is the last parts of the other."""

    def __init__(self, entries: Iterable[tuple[str, V]] = ()) -> None:
        self._by_key: dict[str, list[V]] = {}
        self._by_ending: dict[str, list[V]] = {}
        for key, value in entries:
            self.add(key, value)

    def add(self, key: str, value: V) -> None:
        self._by_key.setdefault(key, []).append(value)
        for ending in _shorter(key):
            self._by_ending.setdefault(ending, []).append(value)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def find(self, key: str) -> list[V]:
        found = [*self._by_key.get(key, ()), *self._by_ending.get(key, ())]
        for ending in _shorter(key):
            found += self._by_key.get(ending, ())
        return found
