"""Timers by key, at most one for each. Setting and clearing one stay cheap among many."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, TypeVar

from slotwise.core.model.clock import NEVER, Instant

K = TypeVar("K", bound=Hashable)


class Timers(Generic[K]):
    def __init__(self) -> None:
        self._alarms: dict[K, tuple[Instant, int, K]] = {}
        self._heap: list[tuple[Instant, int, K]] = []  # may hold timers since moved or cleared
        self._order = count()

    def __contains__(self, key: K) -> bool:
        return key in self._alarms

    def time_of(self, key: K) -> Instant:
        return self._alarms[key][0] if key in self._alarms else NEVER

    def set(self, key: K, at: Instant) -> None:
        if at == NEVER:
            self.clear(key)
            return
        alarm = self._alarms[key] = (at, next(self._order), key)
        heapq.heappush(self._heap, alarm)
        if len(self._heap) > 2 * len(self._alarms) + 64:
            self._heap = sorted(self._alarms.values())

    def clear(self, key: K) -> None:
        self._alarms.pop(key, None)

    def next_at(self) -> Instant:
        while self._heap:
            alarm = self._heap[0]
            if self._alarms.get(alarm[2]) is alarm:
                return alarm[0]
            heapq.heappop(self._heap)
        return NEVER

    def due(self, now: Instant) -> Iterator[K]:
        """Clear and yield the keys that are due, earliest first, then in the order set."""
        while self.next_at() <= now:
            key = heapq.heappop(self._heap)[2]
            del self._alarms[key]
            yield key
