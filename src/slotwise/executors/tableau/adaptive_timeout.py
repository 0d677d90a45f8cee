"""A short time limit for calls that no run needs, since starts and polls wait behind them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from slotwise.tableau import wait_budget
from slotwise.tableau.errors import NoReply

SHORTEST_S = 3.0


class AdaptiveTimeout:
    """The limit follows how long calls take, as Tableau may be slow and not hung."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._timer = timer
        self._limit_s = SHORTEST_S

    @contextmanager
    def limit(self) -> Iterator[None]:
        limit_s, began_s = wait_budget.remaining_s(self._limit_s), self._timer()
        try:
            with wait_budget.limit(limit_s):
                yield
        except NoReply:
            self._limit_s = 2 * limit_s
            raise
        self._limit_s = max(2 * (self._timer() - began_s), SHORTEST_S)
