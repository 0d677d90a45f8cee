"""Decides when to survey each site of a shared environment, which lists its external jobs.

Sites are surveyed slowly and one at a time, so that polls are not kept waiting. While our work
waits, a site whose jobs are in its way is surveyed as often as our jobs are polled. After a restart
or an outage nothing is known, so no run starts until each site has been surveyed.
"""

from collections.abc import Collection, Iterator

from slotwise.core.board import Board
from slotwise.core.model.clock import NEVER, Instant

LONGEST_FIRST_SURVEY_S = 10.0


class SurveyPlanner:
    """Plans one environment's surveys for jobs that Slotwise did not start."""

    def __init__(self, board: Board, environment: str) -> None:
        self._board = board
        self._name = environment
        self._with_tasks: Collection[str] = ()
        self._without_tasks: Collection[str] = ()
        self._answered_at: dict[str, Instant] = {}
        self._not_before: dict[str, Instant] = {}
        self._out: set[str] = set()
        self._has_lifted_hold = False
        self.next_at = NEVER

    def set_sites(self, sites: Collection[str]) -> None:
        self._with_tasks = sites
        self._hold_starts_until_surveyed()

    def sites(self) -> set[str]:
        """The sites to survey. A survey of any of the first ones names the others."""
        first = self._with_tasks or self._board.queues[self._name].environment.pace.first_sites
        with_jobs = self._board.environment_state(self._name).outside_jobs
        return {*first, *with_jobs, *(self._without_tasks if first else ())}

    def has_seen(self, site: str) -> bool:
        return site in self._answered_at

    def answered(self, site: str, sites_without_tasks: Collection[str] | None) -> None:
        """Note that a site's survey or poll is back. A failed one counts too."""
        self._out.discard(site)
        self._answered_at[site] = self._board.now
        if sites_without_tasks is not None:
            self._without_tasks = sites_without_tasks
        if self.sites() <= self._answered_at.keys():
            self._board.queues[self._name].surveying_until = -NEVER

    def postpone(self, site: str, wait_s: float) -> None:
        self._not_before[site] = self._board.now + wait_s

    def due(self, polled: Collection[str | None]) -> list[str]:
        """The sites to survey now. A site that is `polled` needs none, as a poll lists its jobs."""
        board, queue = self._board, self._board.queues[self._name]
        self.next_at = NEVER
        is_down = board.environment_state(self._name).down_since is not None
        if is_down or not queue.environment.enabled:
            self._answered_at.clear()
            queue.surveying_until = NEVER  # its end is set once surveys can begin
            return []
        if queue.surveying_until == NEVER:
            self._hold_starts_until_surveyed()
        if board.now < queue.surveying_until:
            self.next_at = queue.surveying_until  # runs may start then, even with no answer
        elif self._has_lifted_hold:
            self.next_at, self._has_lifted_hold = board.now, False  # this pass is already over
        due = []
        for at, site, is_pressing in sorted(self._times(polled)):
            if at > board.now:
                self.next_at = min(self.next_at, at)
                break
            if is_pressing or not self._out:
                self._out.add(site)
                due.append(site)
        return due

    def _times(self, polled: Collection[str | None]) -> Iterator[tuple[Instant, str, bool]]:
        queue, sites = self._board.queues[self._name], self.sites()
        pace, is_holding = queue.environment.pace, self._board.now < queue.surveying_until
        slow_s = max(pace.survey_every_s or NEVER, len(sites) * pace.poll_every_s)
        work_waits = any(queue.waiting.values())
        in_the_way = (
            queue.external_jobs.sites_in_the_way(queue.environment.slots) if work_waits else ()
        )
        for site in sites - self._out:
            if not self.has_seen(site):
                yield -NEVER, site, is_holding
            elif site not in polled:
                at = self._answered_at[site] + (pace.poll_every_s if site in in_the_way else slow_s)
                yield max(at, self._not_before.get(site, at)), site, site in in_the_way

    def _hold_starts_until_surveyed(self) -> None:
        if self._answered_at:
            return
        now, queue = self._board.now, self._board.queues[self._name]
        if self.sites():
            queue.surveying_until = now + LONGEST_FIRST_SURVEY_S
        elif now < queue.surveying_until:
            queue.surveying_until, self._has_lifted_hold = -NEVER, True
