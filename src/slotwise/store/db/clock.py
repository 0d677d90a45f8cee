"""The calendar time, which follows a clock that jumps only once the jump has lasted.

A clock that is wrong for a few seconds would otherwise fire a year's schedules, end every session
and time out every run. Meanwhile the time is carried on by the monotonic clock.
"""

import threading
from collections import deque
from dataclasses import dataclass

from slotwise.core.model.clock import SMALLEST_JUMP_S, ClockChange, Instant

ACCEPT_JUMP_AFTER_S = 30.0
_SLOW_READING_S = 0.1


@dataclass(frozen=True, slots=True)
class _PendingJump:
    by_s: float
    since_s: float


class CalendarClock:
    """Turns monotonic times into calendar times. Arguments that end in `_s` are monotonic."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._offset_s: float | None = None
        self._pending: _PendingJump | None = None
        self._changes: deque[ClockChange] = deque(maxlen=16)

    def at(self, now_s: float) -> Instant | None:
        """The calendar time, or None until the clock has been read."""
        return None if (offset_s := self._offset_s) is None else now_s + offset_s

    def note(self, asked_at_s: float, reading: Instant, answered_at_s: float) -> None:
        """Take in a reading of the clock. The calendar may lag it a little, but never leads it."""
        least_s, most_s = reading - answered_at_s, reading - asked_at_s
        with self._lock:
            known_s, pending = self._offset_s or least_s, self._pending
            # The true offset lies between the two, and a slow reading must not set the time back.
            is_slow = most_s - least_s > _SLOW_READING_S
            offset_s = min(max(known_s, least_s), most_s) if is_slow else least_s
            by_s = offset_s - known_s
            if abs(by_s) < SMALLEST_JUMP_S:
                self._offset_s, self._pending = offset_s, None
                if pending:
                    self._changes.append(ClockChange(pending.by_s, answered_at_s - pending.since_s))
            elif pending is None or abs(by_s - pending.by_s) >= SMALLEST_JUMP_S:
                self._pending = _PendingJump(by_s, answered_at_s)
            elif answered_at_s - pending.since_s >= ACCEPT_JUMP_AFTER_S:
                self._offset_s, self._pending = offset_s, None
                self._changes.append(ClockChange(by_s))

    def take_changes(self) -> list[ClockChange]:
        with self._lock:
            changes = list(self._changes)
            self._changes.clear()
        return changes
