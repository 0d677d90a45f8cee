"""The jobs that others run in a shared environment, and how ours take turns with them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from slotwise.core.model.clock import NEVER, Instant, day_around
from slotwise.core.model.jobs import RemoteJob
from slotwise.core.model.setup import Kind, Limits
from slotwise.core.model.state import EnvironmentState

# A pending job may be one that no free backgrounder can take, so we wait for it only so long.
YIELD_FOR_S = 15.0


class ExternalJobs:
    def __init__(
        self, jobs: Mapping[str, Sequence[RemoteJob]], unread: Collection[str] = ()
    ) -> None:
        """The jobs of `unread` sites count towards their own limits, and take no slots."""
        self.load: Counter[tuple[str, Kind | None]] = Counter()
        for site, of_site in jobs.items():
            self.load.update((site, job.kind) for job in of_site if job.began_at is not None)
        jobs = {site: of_site for site, of_site in jobs.items() if site not in unread}
        self.late = Counter(  # of those running, the ones from starts of ours that arrived late
            (site, job.kind)
            for site, of_site in jobs.items()
            for job in of_site
            if job.run_id and job.began_at is not None
        )
        # Two of our sites may stand for one of theirs, and then both show the same jobs.
        distinct = {job.id: (job, site) for site, of_site in jobs.items() for job in of_site}
        queue = sorted(
            (job.priority, job.created_at, site)
            for job, site in distinct.values()
            if job.began_at is None
        )
        self.pending = [(priority, created_at) for priority, created_at, _ in queue]  # best first
        self.running = len(distinct) - len(queue)
        self._pending_sites = [site for _, _, site in queue]

    def sites_in_the_way(self, slots: int) -> set[str]:
        """Those with a job that has a slot, or is about to get one."""
        return {site for site, _ in self.load} | set(self._pending_sites[:slots])

    def ahead_of(self, priority: int, arrived_at: Instant) -> int:
        return bisect_right(self.pending, (priority, arrived_at))


def external_time_s(
    state: EnvironmentState, limits: Limits, site: str, jobs: Sequence[RemoteJob], now: Instant
) -> float:
    """How long others' jobs have run on a site since the reset, if `jobs` have run until now."""
    reset_at = day_around(now, limits.reset_zone)[0]
    seconds, counted_at = state.outside_time.get(site, (0.0, -NEVER))
    if counted_at < reset_at:
        seconds, counted_at = 0.0, reset_at
    began = (max(job.began_at, counted_at) for job in jobs if job.began_at is not None)
    return seconds + sum(max(now - at, 0.0) for at in began)


class YieldPolicy:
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
