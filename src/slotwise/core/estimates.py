"""How long work is expected to take in one environment, learnt from its successful runs."""

import statistics
from dataclasses import dataclass
from math import sqrt

from slotwise.core.clock import HOUR, NEVER, Instant

EVERYONE = ""
FIRST_GUESS_S = 60.0


@dataclass(slots=True)
class Durations:
    """Of a task (`site/task`), a site, or everyone."""

    count: int = 0
    total_s: float = 0.0
    last_s: float = 0.0
    last_at: Instant = 0.0
    root: float = 0.0  # a moving average of square roots, which one long run sways less

    def add(self, duration_s: float, now: Instant, weight: float) -> None:
        self.root += (sqrt(duration_s) - self.root) * (weight if self.count else 1.0)
        self.count += 1
        self.total_s += duration_s
        self.last_s = duration_s
        self.last_at = now


class Estimates:
    def __init__(self, known: dict[str, Durations] | None = None) -> None:
        self.known = known if known is not None else {}
        self.median_s = self._median_s()
        self._median_at = -NEVER
        self._median_of = 0  # how much was known then

    def learn(self, name: str, site: str, duration_s: float, now: Instant) -> tuple[str, ...]:
        """Note a successful run, and return the keys of `known` that changed."""
        for key, weight in ((name, 0.3), (site, 0.1), (EVERYONE, 0.01)):
            if key not in self.known:
                self.known[key] = Durations()
            self.known[key].add(duration_s, now, weight)
        # The median reads every task, so it waits for an hour to pass or a tenth more of them.
        if now - self._median_at >= HOUR or len(self.known) > 1.1 * self._median_of:
            self.median_s = self._median_s()
            self._median_at = now
            self._median_of = len(self.known)
        return name, site, EVERYONE

    def last_run_s(self, name: str, since: Instant) -> float:
        task = self.known.get(name)
        return task.last_s if task and task.last_at >= since else self.median_s

    def is_short(self, name: str) -> bool:
        task = self.known.get(name)
        return task is not None and task.total_s / task.count < self.median_s

    def expected_s(self, name: str, site: str) -> float:
        """The task's average, drawn towards its site's and everyone's while little is known."""
        root = sqrt(FIRST_GUESS_S)
        for key, pull in ((EVERYONE, 0.0), (site, 1.0), (name, 0.1)):
            if seen := self.known.get(key):
                root = (seen.root * seen.count + root * pull) / (seen.count + pull)
        return root * root

    def _median_s(self) -> float:
        means = [seen.total_s / seen.count for key, seen in self.known.items() if "/" in key]
        return statistics.median(means) if means else 0.0
