"""Limits the time that one call may lose to failed requests and to waiting for locks.

A request that gets a useful reply costs nothing, so a slow Tableau can still be used.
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
    """Set a budget for what this thread does in the block. Outer budgets still apply."""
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
    """Hold the lock for the block, and yield true. Yield false if it was not free in time."""
    began_s = time.monotonic()
    is_held = lock.acquire(timeout=remaining_s(max_s))
    spend(time.monotonic() - began_s)
    try:
        yield is_held
    finally:
        if is_held:
            lock.release()
