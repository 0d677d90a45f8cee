import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """At most `size` values, each for `lasts_s`. The one stored longest ago goes first."""

    def __init__(
        self, size: int, lasts_s: float = math.inf, timer: Callable[[], float] = time.monotonic
    ) -> None:
        self._size = size
        self._lasts_s = lasts_s
        self._timer = timer
        self._entries: OrderedDict[K, tuple[V, float]] = OrderedDict()

    def get(self, key: K) -> V | None:
        value, expires_at = self._entries.get(key, (None, math.inf))
        return value if self._timer() < expires_at else None

    def put(self, key: K, value: V) -> None:
        self._entries[key] = value, self._timer() + self._lasts_s
        self._entries.move_to_end(key)
        if len(self._entries) > self._size:
            self._entries.popitem(last=False)

    def values(self) -> list[V]:
        now = self._timer()
        return [value for value, expires_at in self._entries.values() if now < expires_at]

    def clear(self) -> None:
        self._entries.clear()
