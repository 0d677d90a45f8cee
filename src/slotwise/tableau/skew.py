"""How far Tableau's clock is from ours.

A reply's `Date` was read between our sending and our receiving, and cut to a whole second. So
each reply bounds the skew, and the bounds close in as replies come. When a reply contradicts
them, a clock has drifted or been set, and they are reset.
"""

import math

from slotwise.core.model.clock import Instant


class ClockSkew:
    """Converts between Tableau's clock and ours."""

    def __init__(self) -> None:
        self._bounds_s: tuple[float, float] | None = None  # Tableau's clock minus ours

    def observe(self, date: Instant, sent_at: Instant, received_at: Instant) -> None:
        low, high = date - received_at, date + 1 - sent_at
        if (old := self._bounds_s) and low <= old[1] and old[0] <= high:
            low, high = max(low, old[0]), min(high, old[1])
        self._bounds_s = low, high

    @property
    def ahead_s(self) -> float:
        """How far Tableau's clock is ahead; 0 if the two may agree."""
        low, high = self._bounds_s or (0.0, 0.0)
        return 0.0 if low <= 0 <= high else (low + high) / 2

    def to_local(self, stamp: Instant) -> Instant:
        """Convert one of Tableau's timestamps to our clock."""
        return stamp - self.ahead_s

    def earliest_stamp(self, instant: Instant) -> Instant:
        """The earliest timestamp that Tableau can have given to an event at our `instant`."""
        low, _ = self._bounds_s or (0.0, 0.0)
        return math.floor(instant + low)
