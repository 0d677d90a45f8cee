"""Counts the jobs in a shared environment that no run of ours has a slot for."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from slotwise.core.model.clock import NEVER, Instant, day_around
from slotwise.core.model.jobs import RemoteJob
from slotwise.core.model.setup import Kind, Limits
from slotwise.core.model.state import EnvironmentState


class ExternalJobs:
    """One environment's external jobs.

    The jobs of a site that has long been `unread` count towards its own limits, but take no slots.
    """

    def __init__(
        self, jobs: Mapping[str, Sequence[RemoteJob]], unread: Collection[str] = ()
    ) -> None:
        self.load: Counter[tuple[str, Kind | None]] = Counter()
        for site, of_site in jobs.items():
            self.load.update((site, job.kind) for job in of_site if job.began_at is not None)
        jobs = {site: of_site for site, of_site in jobs.items() if site not in unread}
        self.late = Counter(  # running jobs that our own late starts made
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
        """The sites with a job that has a slot, or is about to get one."""
        return {site for site, _ in self.load} | set(self._pending_sites[:slots])

    def ahead_of(self, priority: int, arrived_at: Instant) -> int:
        """How many pending jobs go before a run of this priority and arrival."""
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
