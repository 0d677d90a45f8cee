"""Reuses a result for a while, but only if making it was slow."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from slotwise.services.snapshots import SLOW_BUILD_S

T = TypeVar("T")
_REUSE_PER_WORK = 30  # so that making it takes a thirtieth of a processor
_MAX_AGE_S = 120.0


class CostlyResult(Generic[T]):
    def __init__(self) -> None:
        self._kept: tuple[T, float] | None = None  # with when it expires, by the monotonic clock

    def get(self, make: Callable[[], T]) -> T:
        if (kept := self._kept) and time.monotonic() < kept[1]:
            return kept[0]
        begun_cpu_s = time.thread_time()
        result = make()
        work_s = time.thread_time() - begun_cpu_s
        expires_at = time.monotonic() + min(_REUSE_PER_WORK * work_s, _MAX_AGE_S)
        self._kept = (result, expires_at) if work_s >= SLOW_BUILD_S else None
        return result
