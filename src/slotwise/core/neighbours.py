"""The jobs that others run in a shared environment, and how ours take turns with them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence

from slotwise.core.clock import NEVER, Instant
from slotwise.core.jobs import RemoteJob
from slotwise.core.setup import Kind

# A pending job may be one that no free backgrounder can take, so we wait for it only so long.
YIELD_FOR_S = 15.0


class Neighbours:
    def __init__(self, jobs: Mapping[str, Sequence[RemoteJob]]) -> None:
        self.load: Counter[tuple[str, Kind | None]] = Counter()
        self.pending: list[tuple[int, Instant]] = []  # priority and arrival, best first
        for site, of_site in jobs.items():
            for job in of_site:
                if job.began_at is None:
                    self.pending.append((job.priority, job.created_at))
                else:
                    self.load[site, job.kind] += 1
        self.pending.sort()
        self.running = self.load.total()

    def ahead_of(self, priority: int, arrived_at: Instant) -> int:
        return bisect_right(self.pending, (priority, arrived_at))


class Courtesy:
    """Whether one of our runs may be sent while others' jobs are pending.

    Tableau starts what we send before its own scheduled jobs. Sending whenever a slot came free
    would starve them, and sending only then would starve us, as they take each slot at once.
    """

    def __init__(self) -> None:
        self._yield_until: Instant | None = None

    def start_over(self) -> None:
        self._yield_until = None

    def next_at(self, now: Instant) -> Instant:
        return self._yield_until if self._yield_until and self._yield_until > now else NEVER

    def allows(self, free: int, ahead: int, ours_is_pending: bool, now: Instant) -> bool:
        if free <= 0:
            self.start_over()
            return not ahead and not ours_is_pending
        if free > ahead:
            return True
        if self._yield_until is None:
            self._yield_until = now + YIELD_FOR_S
        return now >= self._yield_until
