"""Paces one kind of call that no run waits for.

The calls take turns: an environment has one under way at most, and rests between them. It rests
longer after a slow one, and gets none while it is down or turned off.
"""

from collections.abc import Callable

from slotwise.core.board import Board
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.queue.timers import Timers
from slotwise.engine.calls import Call

REST_PER_CALL = 4  # times as long as it took


class Turns:
    """`turn_s` gives an environment's shortest rest."""

    def __init__(
        self,
        board: Board,
        turn_s: Callable[[EnvironmentQueue], float],
        longest_rest_s: float = 15 * MINUTE,
    ) -> None:
        self._board = board
        self._turn_s = turn_s
        self._longest_rest_s = longest_rest_s
        self._timers: Timers[str] = Timers()
        self._rests_until: dict[str, Instant] = {}
        self._asked_at: dict[str, Instant] = {}  # of the calls under way

    def next_at(self) -> Instant:
        return self._timers.next_at()

    def has_turn(self, environment: str) -> bool:
        return environment in self._timers or environment in self._asked_at

    def plan(self, queue: EnvironmentQueue, at: Instant | None = None) -> None:
        """Set the environment's next turn for this time, or as soon as it has rested."""
        name, now = queue.environment.name, self._board.now
        if name not in self._asked_at:
            rested_at = self._rests_until.setdefault(name, now + self._turn_s(queue))
            self._timers.set(name, max(rested_at, at or now))

    def calls(self, choose: Callable[[EnvironmentQueue], Call | None]) -> list[Call]:
        """The calls for the turns that are due. If none is chosen, no further turn is planned."""
        board, calls = self._board, []
        for name in list(self._timers.due(board.now)):
            queue, is_down = board.queues.get(name), board.environment_state(name).down_since
            if queue and queue.environment.enabled and not is_down and (call := choose(queue)):
                self._asked_at[name] = call.asked_at
                calls.append(call)
        return calls

    def answered(self, call: Call) -> EnvironmentQueue | None:
        """Plan the turn after this call. Returns its environment, if its answer is still wanted."""
        name, now = call.environment, self._board.now
        if self._asked_at.get(name) != call.asked_at:  # it is from before a jump of the clock
            return None
        del self._asked_at[name]
        if queue := self._board.queues.get(name):
            rest_s = min(REST_PER_CALL * (now - call.asked_at), self._longest_rest_s)
            self._rests_until[name] = now + max(self._turn_s(queue), rest_s)
            self.plan(queue)
        return queue
