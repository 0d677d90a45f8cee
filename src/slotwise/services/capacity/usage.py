"""The slots and hours that each site uses. The API, the pages and the metrics all read it here."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from slotwise.core.model.clock import HOUR
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.queue.external_jobs import external_time_s
from slotwise.services.snapshots import Snapshot


def backlog(waiting: Iterable[Run]) -> list[Run]:
    """The waiting runs that count as a queue. More slots would not start those that lack data."""
    return [run for run in waiting if not run.waits_for_data]


def backlog_of(queue: EnvironmentQueue) -> list[Run]:
    return backlog(run for of_site in queue.waiting.values() for run in of_site.values())


def count_waiting_for_data(queue: EnvironmentQueue) -> int:
    return sum(run.waits_for_data for of_site in queue.waiting.values() for run in of_site.values())


@dataclass(frozen=True)
class SiteUsage:
    """What one site uses of one environment, beside its limits there."""

    environment: str
    site: str
    running: Counter[Kind]
    concurrent: dict[Kind, int]
    waiting: int
    hours_since_reset: float
    hours_last_24h: float
    outside_hours_since_reset: float
    daily_hours: int | None


class EnvironmentUsage:
    """Works out the usage of one environment's sites from a snapshot."""

    def __init__(self, snapshot: Snapshot, environment: str) -> None:
        self._queue = snapshot.board.queues[environment]
        self._state = snapshot.board.environment_state(environment)
        self._now = snapshot.now
        self._running: defaultdict[str, Counter[Kind]] = defaultdict(Counter)
        for run in self._queue.running.values():
            self._running[run.site][run.kind] += 1

    def active_sites(self) -> set[str]:
        """Return the sites that have live runs here, or have been charged for time lately."""
        return {*self._running, *self._queue.waiting, *self._queue.usage.buckets}

    def of(self, site: str) -> SiteUsage:
        queue, now, limits = self._queue, self._now, self._queue.environment.limits
        external_jobs = self._state.outside_jobs.get(site, ())
        external_s = external_time_s(self._state, limits, site, external_jobs, now)
        return SiteUsage(
            environment=queue.environment.name,
            site=site,
            running=self._running.get(site, Counter()),
            concurrent=dict(limits.of(site).concurrent),
            waiting=len(backlog(queue.waiting.get(site, {}).values())),
            hours_since_reset=queue.usage.since_reset_s(site, now) / HOUR,
            hours_last_24h=queue.usage.last_day_s(site, now) / HOUR,
            outside_hours_since_reset=external_s / HOUR,
            daily_hours=limits.of(site).daily_hours,
        )
