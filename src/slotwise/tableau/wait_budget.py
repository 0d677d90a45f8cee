"""How long one call may wait in vain, over all the requests and locks that it needs.

A request that gets a useful reply costs nothing, so a slow Tableau can still be worked with.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class _WaitBudget:
    left_s: float


_budgets: ContextVar[tuple[_WaitBudget, ...]] = ContextVar("wait_budget", default=())


@contextmanager
def limit(seconds: float) -> Iterator[None]:
    """For what this thread does inside it. An outer limit holds too."""
    earlier = _budgets.set((*_budgets.get(), _WaitBudget(seconds)))
    try:
        yield
    finally:
        _budgets.reset(earlier)


def remaining_s(max_s: float = math.inf) -> float:
    return max(min([max_s, *(each.left_s for each in _budgets.get())]), 0.0)


def spend(seconds: float) -> None:
    for each in _budgets.get():
        each.left_s -= seconds


@contextmanager
def acquire(lock: "threading.RLock", max_s: float) -> Iterator[bool]:
    """Gives false if the lock could not be had in time."""
    began_s = time.monotonic()
    is_held = lock.acquire(timeout=remaining_s(max_s))
    spend(time.monotonic() - began_s)
    try:
        yield is_held
    finally:
        if is_held:
            lock.release()
