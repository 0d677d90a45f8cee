"""Keeps long work on a background thread from crowding out the scheduler."""

import threading
import time

# Yield often: the engine's thread needs the interpreter lock after each of its database calls.
_WORK_SLICE_S = 0.002
_YIELD_S = 0.0005
_SHARE = 0.1  # of a processor, once the burst is used up


class Pacer:
    """Lets one thread work freely for `burst_s` of processor time, which it slowly earns back."""

    def __init__(self, closed: threading.Event, burst_s: float) -> None:
        self._closed = closed
        self._burst_s = burst_s
        self._yield_at_s = 0.0
        self._worked_s = 0.0
        self._earned_back_at_s = 0.0

    def allows(self) -> bool:
        """Call this between small pieces of work. It may pause, and is false once closed."""
        now_s = time.monotonic()
        if now_s < self._yield_at_s:
            return True
        before_s, self._worked_s = self._worked_s, time.thread_time()
        owed_s = (self._worked_s - before_s) / _SHARE
        self._earned_back_at_s = max(self._earned_back_at_s, now_s - _WORK_SLICE_S) + owed_s
        rest_s = self._earned_back_at_s - now_s - self._burst_s / _SHARE
        is_closed = self._closed.wait(max(rest_s, _YIELD_S))
        self._yield_at_s = time.monotonic() + _WORK_SLICE_S
        return not is_closed
