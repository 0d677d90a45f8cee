"""Each site's running time in one environment, and whether it has used its daily hours."""

from collections import defaultdict
from collections.abc import Iterator

from slotwise.core.model.clock import DAY, HOUR, NEVER, Instant, day_around
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Limits
from slotwise.core.queue.timers import Timers

BUCKET_S = 900  # every zone's midnight falls on a quarter of an hour
WARNING_SHARE = 0.9
_ROUNDING_S = 0.001


class Usage:
    """A running job has a meter. When that stops, its time is added to quarter-hour buckets."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.buckets: dict[str, dict[int, float]] = {}  # by site, then by start
        self.unsaved_s: defaultdict[tuple[str, int], float] = defaultdict(float)
        self._meters: dict[str, dict[int, Instant]] = {}  # by site, then run: counting since
        self._spent_until: dict[str, Instant] = {}
        self._reviews: Timers[str] = Timers()

    def set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self._spent_until.clear()
        for site in (*self.buckets, *self._meters):
            self._review_soon(site)

    def start_meter(self, run: Run, since: Instant) -> None:
        self._meters.setdefault(run.site, {})[run.id] = since
        self._review_soon(run.site)

    def stop_meter(self, run: Run, until: Instant) -> None:
        """Charge the run's site for the time since its meter was started, if it was."""
        since = self._meters.get(run.site, {}).pop(run.id, None)
        if since is None:
            return
        buckets = self.buckets.setdefault(run.site, {})
        while since < until:
            start = int(since // BUCKET_S) * BUCKET_S
            seconds = min(until, start + BUCKET_S) - since
            buckets[start] = buckets.get(start, 0.0) + seconds
            self.unsaved_s[run.site, start] += seconds
            since = start + BUCKET_S
        if len(buckets) > 3 * DAY / BUCKET_S:
            self.buckets[run.site] = {at: s for at, s in buckets.items() if at > until - 2 * DAY}
        self._review_soon(run.site)

    def next_reset(self, now: Instant) -> Instant:
        return day_around(now, self.limits.reset_zone)[1]

    def since_reset_s(self, site: str, now: Instant) -> float:
        return self._used_s(site, day_around(now, self.limits.reset_zone)[0], now)

    def last_day_s(self, site: str, now: Instant) -> float:
        return self._used_s(site, now - DAY, now)

    def is_spent(self, site: str, now: Instant) -> bool:
        return now < self._spent_until.get(site, -NEVER)

    def next_review_at(self) -> Instant:
        return self._reviews.next_at()

    def review(self, now: Instant) -> Iterator[tuple[str, float]]:
        """Yield each site that has used `WARNING_SHARE` or all of its hours, with that share."""
        for site in self._reviews.due(now):
            hours = self.limits.of(site).daily_hours
            if hours is None:
                continue
            reset = self.next_reset(now)
            used_s = self.since_reset_s(site, now)
            passed = [
                share
                for share in (WARNING_SHARE, 1.0)
                if used_s >= share * hours * HOUR - _ROUNDING_S
            ]
            self._spent_until[site] = reset if 1.0 in passed else -NEVER
            if running := len(self._meters.get(site, ())):
                left_s = (1.0 if passed else WARNING_SHARE) * hours * HOUR - used_s
                next_share_at = NEVER if 1.0 in passed else now + max(left_s / running, _ROUNDING_S)
                self._reviews.set(site, min(next_share_at, reset))
            if passed:
                yield site, passed[-1]

    def _review_soon(self, site: str) -> None:
        if self.limits.of(site).daily_hours is not None:
            self._reviews.set(site, -NEVER)

    def _used_s(self, site: str, since: Instant, now: Instant) -> float:
        """The seconds used since then. A bucket that began earlier counts in proportion."""
        ended_s = sum(
            seconds * min((start + BUCKET_S - since) / BUCKET_S, 1.0)
            for start, seconds in self.buckets.get(site, {}).items()
            if start + BUCKET_S > since
        )
        meters = self._meters.get(site, {}).values()
        return ended_s + sum(max(now - max(began, since), 0.0) for began in meters)
